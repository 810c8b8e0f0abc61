# tfssl train --config=configs/uda/paper_dbpedia.yaml --data=train.csv --test=test.csv
# Data: DBPedia (Zhang et al., 2015) as text,label tables.
# Published: 1.09% error. The number of labels is not verified, and the other settings follow IMDb's.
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
  uda: {threshold: 0, temperature: 0.85, align: false, single_pass: true, augment: {policy: tfidf, probability: 0.7}}
