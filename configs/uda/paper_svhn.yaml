# tfssl train --config=configs/uda/paper_svhn.yaml
# UDA on SVHN from TFDS. tfssl samples the labels per class; the paper does not balance them.
# Published: 2.23% error with 1,000 labels, and 2.72% with 250. This recipe has not been run at full length.
method: uda
data: tfds:svhn_cropped
labels_per_class: 100
backbone: wide_resnet
backbone_options: {normalization: [[111.61, 113.16, 120.57], [50.5, 51.26, 50.24]]}
steps: 500000
batch_size: 64
unlabeled_batch_size: 448
augment: {flip: false, shift: 0.125, padding: reflect}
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
    augment: {policy: uda, fill: [112, 113, 121]}
