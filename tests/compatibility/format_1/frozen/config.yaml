method: uda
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
backbone: /tmp/format_1/inputs/backbone.keras
backbone_options: {}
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
        augment:
          policy: fixmatch
          operations: 2
          probability: 1.0
          cutout: 0.5
          magnitude: 9
          color: true
          fill: null
        tsa: null
        ldam: false
        drw: null
      uda:
        weight: 1.0
        augment:
          policy: fixmatch
          operations: 2
          probability: 1.0
          cutout: 0.5
          magnitude: 9
          color: true
          fill: null
        align: true
        single_pass: false
        copies: 1
        threshold: 0.0
        temperature: 0.7
        entropy_weight: 0.0
    share: 1.0
    batch_size: 8
    unlabeled_batch_size: 8
    episodes: null
    start: null
    teachers: []
    frozen: true
    cache:
      strong_views: 2
      unlabeled: 50000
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
      name: adam
      learning_rate: 0.01
      momentum: 0.9
      nesterov: true
      weight_decay: 2.2222222222222223
      warmup: 0.0
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
