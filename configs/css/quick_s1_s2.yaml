# tfssl train --config=configs/css/quick_s1_s2.yaml --data=cifar100.npz
# Ablation: no meta-training. The result is the conditioned self-supervised network.
method: css
steps: 700
stages:
  pretrain: {share: 5}
  self_supervised: {share: 2}
  meta: {share: 0}
