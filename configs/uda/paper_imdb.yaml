# tfssl train --config=configs/uda/paper_imdb.yaml --data=tfds:imdb_reviews --set=paraphrases=P.csv
# Data: IMDb from TFDS. P.csv is from `tfssl paraphrase --temperature=0.9`. Published: 4.78% error.
# This recipe has not been run at full length.
method: uda
labels_per_class: 10
backbone: hf://google-bert/bert-large-uncased
backbone_options: {length: 512, pooling: cls}
frozen: false
steps: 10000
batch_size: 32
unlabeled_batch_size: 224
optimizer: {name: bert_adam, learning_rate: 0.00002, weight_decay: 0.01, warmup: 0.1, head_rate: 1}
clip_norm: 1
ema: 0
objectives:
  supervised: {tsa: linear}
  uda: {threshold: 0, temperature: 0.85, align: false, single_pass: true, augment: {policy: paraphrase}}
