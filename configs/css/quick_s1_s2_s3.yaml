# tfssl train --config=configs/css/quick_s1_s2_s3.yaml --data=cifar100.npz
# The full method, in about three minutes on two cores.
method: css
steps: 1000
stages:
  pretrain: {share: 5}
  self_supervised: {share: 2}
  meta: {share: 3}
