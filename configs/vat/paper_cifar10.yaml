# tfssl train --config=configs/vat/paper_cifar10.yaml
# Data: CIFAR-10 from TFDS. Published: 11.05% error with 4,000 labels, in the UDA paper.
# This recipe has not been run at full length.
method: vat
data: tfds:cifar10
labels_per_class: 400
backbone: wide_resnet
steps: 1048576
batch_size: 64
augment: {flip: true, shift: 0.125, padding: reflect}
ema: 0.999
unlabeled_batch_size: 64
optimizer: {name: bert_adam, learning_rate: 0.002, weight_decay: 0.02, warmup: 0, schedule: constant}
objectives:
  vat: {weight: 0.3, entropy_weight: 0.06, epsilon: 6, ramp: 0.4}
