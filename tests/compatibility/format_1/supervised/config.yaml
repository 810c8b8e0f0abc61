method: supervised
data: (in memory)
unlabeled: null
val: null
test: null
labels_per_class: null
first_labels: false
fold: 0
imbalance: null
classes: null
paraphrases: null
relevance: null
image_size: null
backbone: small_convnet
backbone_options:
  normalization:
  - - 71.6
    - 71.7
    - 71.4
  - - 76.7
    - 76.7
    - 76.7
  depth: 3
  width: 8
steps: 40
minutes: null
seed: 0
precision: float32
xla: false
snapshots: 0
refit: false
stages:
  train:
    objectives:
      supervised:
        weight: 1.0
        augment: null
        tsa: null
        ldam: false
        drw: null
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes: null
    start: null
    teachers: []
    frozen: false
    cache: null
    validations: 5
    keep_best: false
    augment:
      flip: true
      color: true
      shift: 0.075
      padding: reflect
      min_area: 1.0
      jitter: 0.0
    optimizer:
      name: muon
      learning_rate: 0.03
      momentum: 0.9
      nesterov: true
      weight_decay: 0.05
      warmup: 0.03
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.5
    clip_norm: null
    accumulate: 1
    top: null
