method: uda
data: /tmp/format_1/inputs/texts.csv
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
backbone: bag_of_words
backbone_options:
  topics: 4
  length: 12
  units: 8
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
          policy: tfidf
          probability: 0.3
        tsa: null
        ldam: false
        drw: null
      uda:
        weight: 1.0
        augment:
          policy: tfidf
          probability: 0.3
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
      name: adam
      learning_rate: 0.01
      momentum: 0.9
      nesterov: true
      weight_decay: 1.4285714285714286
      warmup: 0.0
      schedule: linear
      head_rate: 1.0
      drops: {}
    ema: 0.0
    clip_norm: null
    accumulate: 1
    top: null
