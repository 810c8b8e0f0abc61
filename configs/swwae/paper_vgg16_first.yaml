# tfssl train --config=configs/swwae/paper_vgg16_first.yaml --data=imagenet
# Data: ImageNet (image-net.org) as train/ and test/ class directories. Add --method=sae_first for fixed switches.
# Published: not verified. This recipe has not been run at full length.
# The loss weights and the input scaling are the authors'. They released no solver, so the learning rates and lengths
# are tfssl's.
method: swwae_first
image_size: 224
backbone: vgg16
backbone_options: {normalization: [[123.68, 116.779, 103.939], [1]]}
steps: 1000000
ema: 0
augment: {min_area: 0.2, shift: 0}
objectives:
  reconstruction: {weight: 1, level_weights: [1.0e-4, 1.0e-12, 1.0e-12, 1.0e-12, 1.0e-10], init_std: 0.001}
stages:
  classifier:
    share: 80
    batch_size: 256
    optimizer: {name: sgd, learning_rate: 0.01, nesterov: false, schedule: constant, drops: {0.5: 0.1, 0.75: 0.01}}
  layerwise_decoder:
    share: 8
    unlabeled_batch_size: 16
    optimizer: {name: adam}
    objectives: {reconstruction: {level_weights: [1, 1, 1, 1, 1]}}
  stacked_decoder:
    share: 4
    unlabeled_batch_size: 16
    optimizer: {name: adam}
  joint:
    share: 8
    batch_size: 64
    optimizer: {name: sgd, learning_rate: 0.001, nesterov: false, schedule: cosine}
