# tfssl train --config=configs/lorot/paper_cifar100_imbalanced.yaml
# LoRot with LDAM-DRW: 200 epochs of long-tailed CIFAR-100 from TFDS. Add --set=imbalance.kind=step for the step
# variant. Add --method=lorot_i for the other variant.
# Published: not verified. This recipe has not been run at full length.
method: lorot_e
data: tfds:cifar100
imbalance: {kind: long_tailed, ratio: 0.01}
backbone: resnet32
backbone_options: {normalization: [[125.31, 122.96, 113.86], [51.59, 50.85, 51.26]]}
steps: 17000
batch_size: 128
augment: {flip: true, shift: 0.125, padding: zero}
ema: 0
optimizer:
  name: sgd
  learning_rate: 0.1
  nesterov: false
  weight_decay: 0.0002
  warmup: 0.025
  schedule: constant
  drops: {0.8: 0.01, 0.9: 0.0001}
objectives:
  supervised: {augment: null, ldam: true, drw: 0.8}
  lorot: {weight: 0.1}
