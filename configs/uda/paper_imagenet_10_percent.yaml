# tfssl train --config=configs/uda/paper_imagenet_10_percent.yaml --data=imagenet
# Data: ImageNet (image-net.org) as train/ and test/ class directories. The paper does not balance its 10% of the
# labels.
# Published: 68.78% top-1 accuracy, against 55.09% from the labels alone. This recipe has not been run at full length.
# The paper gives no weight decay. Add --set=accumulate=N until the batch fits.
method: uda
labels_per_class: 128
image_size: 224
steps: 40000
batch_size: 512
unlabeled_batch_size: 15360
backbone: resnet50
backbone_options: {normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]}
augment: {min_area: 0.08, shift: 0}
ema: 0
optimizer:
  {name: sgd, learning_rate: 0.3, weight_decay: 0.0001, warmup: 0.0556, schedule: constant, drops: {0.3333: 0.1, 0.6667: 0.01, 0.8889: 0.001}}
objectives:
  supervised: {augment: null}
  uda: {weight: 20, threshold: 0.5, temperature: 0.4, align: false, single_pass: true, augment: {policy: uda}}
