method: css
data: /tmp/format_1/inputs/images.npz
unlabeled: null
val: null
test: null
labels_per_class: null
first_labels: false
fold: 0
imbalance: null
classes:
  split: auto
  validation: []
  novel: []
paraphrases: null
relevance: null
image_size: null
backbone: conv4
backbone_options:
  normalization:
  - - 71.6
    - 71.8
    - 71.2
  - - 76.8
    - 76.7
    - 76.7
  width: 4
steps: 12
minutes: null
seed: 0
precision: float32
xla: false
snapshots: 0
refit: false
stages:
  pretrain:
    objectives:
      prototype:
        weight: 1.0
        head: cosine
        projection: 8
        train_projection: false
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes:
      way: 3
      shot: 2
      query: 2
    start: null
    teachers: []
    frozen: false
    cache: null
    validations: 1
    keep_best: true
    augment:
      flip: true
      color: true
      shift: 0.075
      padding: reflect
      min_area: 1.0
      jitter: 0.0
    on_device: false
    optimizer:
      name: muon
      learning_rate: 0.01
      momentum: 0.9
      nesterov: true
      weight_decay: 0.05
      warmup: 0.03
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
  self_supervised:
    objectives:
      simsiam:
        weight: 1.0
        units: 8
        view:
          min_area: 0.3
          flip: true
          color: true
          jitter: 0.4
          hue: 0.1
          grey: 0.2
          blur: 0.0
      condition:
        weight: 1.0
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes:
      way: 3
      shot: 2
      query: 2
    start: initial
    teachers:
    - pretrain
    frozen: false
    cache: null
    validations: 1
    keep_best: true
    augment:
      flip: true
      color: true
      shift: 0.075
      padding: reflect
      min_area: 1.0
      jitter: 0.0
    on_device: false
    optimizer:
      name: muon
      learning_rate: 0.01
      momentum: 0.9
      nesterov: true
      weight_decay: 0.05
      warmup: 0.03
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
  meta:
    objectives:
      prototype:
        weight: 1.0
        head: cosine
        projection: 8
        train_projection: true
      fusion:
        weight: 1.0
        power: elementwise
        gamma: 2
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes:
      way: 3
      shot: 2
      query: 2
    start: pretrain
    teachers:
    - pretrain
    - self_supervised
    frozen: false
    cache: null
    validations: 1
    keep_best: true
    augment:
      flip: true
      color: true
      shift: 0.075
      padding: reflect
      min_area: 1.0
      jitter: 0.0
    on_device: false
    optimizer:
      name: muon
      learning_rate: 0.003
      momentum: 0.9
      nesterov: true
      weight_decay: 0.05
      warmup: 0.03
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
