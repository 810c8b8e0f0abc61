# tfssl train --config=configs/lorot/quick_combined.yaml --data=cifar10.npz
# LoRot after AutoAugment and Mixup, with a supervised contrastive loss. Each objective also works alone.
method: lorot_i
steps: 1000
objectives:
  supervised: {augment: {policy: autoaugment}}
  mix: {kind: mixup}
  contrastive: {weight: 0.5}
