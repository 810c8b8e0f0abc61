# tfssl train --config=configs/uda/paper_imagenet_full.yaml --data=imagenet --unlabeled=POOL --set=relevance.run=RUN
# Data: ImageNet (image-net.org), and a pool from elsewhere, filtered by a RUN on the labels alone. The paper's is
# private.
# Published: 79.05% top-1 accuracy, against 77.28%. This recipe has not been run at full length.
# The paper gives no length, weight decay or entropy weight, so those values are assumptions.
method: uda
image_size: 331
steps: 100000
batch_size: 8192
unlabeled_batch_size: 16384
backbone: resnet50
backbone_options: {normalization: [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]}
augment: {min_area: 0.08, shift: 0}
ema: 0
optimizer:
  {name: sgd, learning_rate: 1.6, weight_decay: 0.0001, warmup: 0.0556, schedule: constant, drops: {0.3333: 0.1, 0.6667: 0.01, 0.8889: 0.001}}
objectives:
  supervised: {augment: null}
  uda: {weight: 1, threshold: 0, temperature: 1, entropy_weight: 0.1, align: false, augment: {policy: uda}}
