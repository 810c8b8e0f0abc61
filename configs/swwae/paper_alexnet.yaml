# tfssl train --config=configs/swwae/paper_alexnet.yaml --data=imagenet
# Data: ImageNet (image-net.org) as train/ and test/ class directories. Published: not verified.
# This recipe has not been run at full length.
# The authors only invert this network, which is: tfssl evaluate RUN --protocol=reconstruction --set="depths=[pool1,
# pool2, conv3, conv4, pool5, fc6, fc7, class_logits]". The learning rates and lengths are tfssl's.
method: swwae_first
image_size: 227
backbone: caffenet
backbone_options: {normalization: [[123.68, 116.779, 103.939], [1]]}
steps: 1000000
ema: 0
augment: {min_area: 0.2, shift: 0}
objectives:
  reconstruction: {start: fc7}
stages:
  classifier:
    share: 80
    batch_size: 256
    optimizer: {name: sgd, learning_rate: 0.01, nesterov: false, schedule: constant, drops: {0.5: 0.1, 0.75: 0.01}}
  layerwise_decoder:
    share: 8
    unlabeled_batch_size: 16
    optimizer: {name: adam}
  stacked_decoder:
    share: 4
    unlabeled_batch_size: 16
    optimizer: {name: adam}
  joint:
    share: 8
    batch_size: 64
    optimizer: {name: sgd, learning_rate: 0.001, nesterov: false, schedule: cosine}
