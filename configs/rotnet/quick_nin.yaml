# tfssl train --config=configs/rotnet/quick_nin.yaml --data=cifar10.npz
# Pre-trains a NIN of a sixth of the width, in about a minute on two cores, for `tfssl evaluate --protocol=probe`.
method: rotnet
labels_per_class: 100
backbone: nin
backbone_options: {blocks: 4, width: 32}
steps: 1000
stages:
  classifier: {share: 0}
