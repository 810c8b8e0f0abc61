# tfssl train --config=configs/uda/quick_text.yaml --data=texts.csv --test=test.csv
# Text, with the backbone that needs no download. Takes under a minute on two cores.
method: uda
steps: 600
objectives:
  supervised: {tsa: log}
