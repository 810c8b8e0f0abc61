# tfssl train --config=configs/lorot/quick_ood.yaml --data=cifar10.npz
# LoRot for outlier detection, in about a minute on two cores.
method: lorot_e
steps: 1500
objectives:
  lorot: {weight: 0.5}
