# tfssl train --config=configs/css/paper_cub_5shot.yaml --data=CUB_200_2011/images
# Data: CUB-200-2011, whole images (vision.caltech.edu/datasets/cub_200_2011).
# Published: not verified. This recipe has not been run at full length.
method: css
classes: {split: cub}
image_size: 84
backbone: conv4
backbone_options:
  normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]
steps: 120000
episodes: {way: 5, shot: 5, query: 16}
augment: {min_area: 0.08, jitter: 0.4, shift: 0}
optimizer: {name: adam, learning_rate: 0.001, schedule: constant}
ema: 0
validations: 400
