# tfssl train --config=configs/fixmatch/paper_cifar10.yaml
# Data: CIFAR-10 from TFDS. Published: 4.29% error with 4,000 labels in the USB benchmark, at its best checkpoint.
# This recipe has not been run at full length.
method: fixmatch
data: tfds:cifar10
labels_per_class: 400
backbone: wide_resnet
steps: 1048576
batch_size: 64
augment: {flip: true, shift: 0.125, padding: reflect}
ema: 0.999
unlabeled_batch_size: 448
optimizer: {name: sgd, learning_rate: 0.03, weight_decay: 0.0005, schedule: uda_cosine}
objectives:
  fixmatch: {threshold: 0.95, single_pass: true, augment: {policy: fixmatch}}
