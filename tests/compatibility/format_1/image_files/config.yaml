method: supervised
data: /tmp/format_1/inputs/image_files
unlabeled: null
val: null
test: null
labels_per_class: 4
first_labels: false
fold: 0
imbalance: null
classes: null
paraphrases: null
relevance: null
image_size: 12
backbone: small_convnet
backbone_options:
  normalization:
  - - 77.4
    - 77.4
    - 77.4
  - - 76.8
    - 77.8
    - 76.1
  depth: 2
  width: 4
steps: 10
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
    validations: 1
    keep_best: false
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
