method: swwae_all
data: /tmp/format_1/inputs/images.npz
unlabeled: null
val: null
test: null
labels_per_class: 6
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
    - 71.8
    - 71.2
  - - 76.8
    - 76.7
    - 76.7
  depth: 2
  width: 4
steps: 16
minutes: null
seed: 0
precision: float32
xla: false
snapshots: 0
refit: false
stages:
  classifier:
    objectives:
      supervised:
        weight: 1.0
        augment: null
        tsa: null
        ldam: false
        drw: null
    share: 24.0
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
      schedule: constant
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
  layerwise_decoder:
    objectives:
      reconstruction:
        weight: 1.0
        wiring: layerwise
        switches: known
        start: null
        level_weights: null
        init_std: null
    share: 2.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes: null
    start: null
    teachers: []
    frozen: true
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
  stacked_decoder:
    objectives:
      reconstruction:
        weight: 1.0
        wiring: all
        switches: known
        start: null
        level_weights: null
        init_std: null
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes: null
    start: null
    teachers: []
    frozen: true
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
  joint:
    objectives:
      supervised:
        weight: 1.0
        augment: null
        tsa: null
        ldam: false
        drw: null
      reconstruction:
        weight: 0.1
        wiring: all
        switches: known
        start: null
        level_weights: null
        init_std: null
    share: 16.0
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
      learning_rate: 0.005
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
