# tfssl train --config=configs/lorot/paper_cifar10_ood.yaml
# LoRot for outlier detection: 100 epochs of CIFAR-10 from TFDS. Then run `tfssl evaluate RUN --protocol=ood
# --data=tfds:cifar100`. Add --method=lorot_i for the other variant.
# Published: in the authors' log, 94.5% accuracy and 90.7 AUROC against CIFAR-100. This recipe has not been run at full
# length.
method: lorot_e
data: tfds:cifar10
backbone: resnet18
backbone_options: {normalization: [[0], [255]]}
steps: 78200
batch_size: 64
augment: {flip: true, shift: 0.125, padding: zero}
ema: 0
optimizer: {name: adam, learning_rate: 0.001, momentum: 0.5, schedule: constant, drops: {0.5: 0.1}}
objectives:
  supervised: {augment: null}
  lorot: {weight: 0.5}
