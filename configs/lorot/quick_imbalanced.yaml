# tfssl train --config=configs/lorot/quick_imbalanced.yaml --data=cifar10.npz
# LDAM-DRW on a long-tailed subset. Add --method=lorot_e for LoRot.
method: supervised
imbalance: {kind: long_tailed, ratio: 0.01}
steps: 1000
objectives:
  supervised: {ldam: true, drw: 0.8}
