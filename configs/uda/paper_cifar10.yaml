# tfssl train --config=configs/uda/paper_cifar10.yaml
# UDA on CIFAR-10 from TFDS. tfssl samples the labels per class; the paper does not balance them.
# Published: 4.32% error with 4,000 labels, and 5.43% with 250. This recipe has not been run at full length.
method: uda
data: tfds:cifar10
labels_per_class: 400
backbone: wide_resnet
backbone_options: {normalization: [[125.31, 122.95, 113.87], [62.99, 62.09, 66.7]]}
steps: 500000
batch_size: 64
unlabeled_batch_size: 448
augment: {flip: true, shift: 0.125, padding: reflect}
optimizer: {name: sgd, learning_rate: 0.03, weight_decay: 0.0005, schedule: uda_cosine}
ema: 0.9999
objectives:
  supervised: {augment: null}
  uda:
    weight: 1
    threshold: 0.8
    temperature: 0.4
    align: false
    single_pass: true
    augment: {policy: uda, fill: [125, 123, 114]}
