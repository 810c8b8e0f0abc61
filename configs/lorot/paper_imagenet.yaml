# tfssl train --config=configs/lorot/paper_imagenet.yaml --data=FOLDER
# LoRot on ResNet-50: 300 epochs of your copy of ImageNet. The authors released no training code for it, so these
# settings are not verified. Crops are taken from images cached at 224 pixels. Add --method=lorot_i for the other
# variant.
# Published: 22.28% top-1 error at the best epoch, against 23.68% without LoRot, in the authors' repository. This recipe
# has not been run at full length.
method: lorot_e
image_size: 224
backbone: resnet50
backbone_options: {normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]}
steps: 1501500
batch_size: 256
augment: {flip: true, shift: 0, min_area: 0.08, jitter: 0.4}
ema: 0
optimizer:
  name: sgd
  learning_rate: 0.1
  nesterov: false
  weight_decay: 0.0001
  schedule: constant
  drops: {0.25: 0.1, 0.5: 0.01, 0.75: 0.001}
objectives:
  supervised: {augment: null}
  lorot: {weight: 0.1}
