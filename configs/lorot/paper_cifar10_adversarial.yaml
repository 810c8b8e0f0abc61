# tfssl train --config=configs/lorot/paper_cifar10_adversarial.yaml
# LoRot with PGD training: 100 epochs of CIFAR-10 from TFDS. The authors released no code for it, so the settings are
# those of Hendrycks et al. (2019). Then run `tfssl evaluate RUN --protocol=adversarial`. Add --method=lorot_i for the
# other variant.
# Published: not verified. This recipe has not been run at full length.
method: lorot_e
data: tfds:cifar10
backbone: wrn-40-2
backbone_options: {variant: original, normalization: [[127.5], [127.5]]}
steps: 39100
batch_size: 128
augment: {flip: true, shift: 0.125, padding: zero}
ema: 0
optimizer: {name: sgd, learning_rate: 0.1, weight_decay: 0.0005, schedule: cosine}
objectives:
  supervised: {augment: null}
  lorot: {weight: 0.1}
  pgd: {epsilon: 8, step_size: 2, steps: 10}
