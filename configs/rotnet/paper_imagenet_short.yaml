# tfssl train --config=configs/rotnet/paper_imagenet_short.yaml --data=FOLDER
# RotNet pre-training of AlexNet on your copy of ImageNet, with the paper's 30 epochs (the drops are not verified).
# Crops are taken from images cached at 224 pixels.
# Published: not verified. This recipe has not been run at full length.
method: rotnet
image_size: 224
backbone: alexnet
backbone_options: {normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]}
steps: 200190
augment: {flip: true, shift: 0, min_area: 0.08}
ema: 0
stages:
  pretrain:
    share: 1
    unlabeled_batch_size: 192
    objectives: {rotation: {angles: "4", all_angles: true}}
    optimizer: {name: sgd, learning_rate: 0.01, weight_decay: 0.0005, schedule: constant, drops: {0.3333: 0.1, 0.6667: 0.01}}
  classifier: {share: 0}
