# tfssl train --config=configs/css/paper_cifar_fs_1shot.yaml --data=cifar100.npz
# Data: CIFAR-100's training and test images together as x_train, with class_names (cs.toronto.edu/~kriz/cifar.html).
# Published: not verified. This recipe has not been run at full length.
method: css
classes: {split: cifar_fs}
image_size: 84
backbone: conv4
backbone_options:
  normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]
steps: 120000
episodes: {way: 5, shot: 1, query: 16}
augment: {min_area: 0.08, jitter: 0.4, shift: 0}
optimizer: {name: adam, learning_rate: 0.001, schedule: constant}
ema: 0
validations: 400
