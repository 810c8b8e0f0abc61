# tfssl train --config=configs/css/quick_sl_ssl_fd.yaml --data=cifar100.npz
# Ablation: all three stages, without the condition.
method: css
steps: 1000
objectives:
  condition: {weight: 0}
stages:
  pretrain: {share: 5}
  self_supervised: {share: 2}
  meta: {share: 3}
