# tfssl train --config=configs/css/quick_ssl.yaml --data=cifar100.npz
# Ablation: plain SimSiam, for as many steps as it has in the full method.
method: css
steps: 200
objectives:
  condition: {weight: 0}
stages:
  pretrain: {share: 0}
  self_supervised: {share: 1}
  meta: {share: 0}
