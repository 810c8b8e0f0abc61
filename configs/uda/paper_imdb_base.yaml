# tfssl train --config=configs/uda/paper_imdb_base.yaml --data=tfds:imdb_reviews --set=paraphrases=P.csv
# Data: IMDb from TFDS. P.csv is from `tfssl paraphrase --temperature=0.9`. Published, for an 11 GB GPU: about 90%
# accuracy.
# This recipe has not been run at full length.
method: uda
labels_per_class: 10
backbone: hf://google-bert/bert-base-uncased
backbone_options: {length: 128, pooling: cls}
frozen: false
steps: 10000
batch_size: 8
unlabeled_batch_size: 24
optimizer: {name: bert_adam, learning_rate: 0.00002, weight_decay: 0.01, warmup: 0.1, head_rate: 1}
clip_norm: 1
ema: 0
objectives:
  supervised: {tsa: linear}
  uda: {threshold: 0, temperature: 1, align: false, single_pass: true, augment: {policy: paraphrase}}
