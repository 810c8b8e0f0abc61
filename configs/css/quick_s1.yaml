# tfssl train --config=configs/css/quick_s1.yaml --data=cifar100.npz
# Ablation: prototype pre-training alone. Add --steps=1000 for as many steps as the full method has.
method: css
steps: 500
stages:
  pretrain: {share: 1}
  self_supervised: {share: 0}
  meta: {share: 0}
