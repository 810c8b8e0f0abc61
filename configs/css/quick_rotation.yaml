# tfssl train --config=configs/css/quick_rotation.yaml --data=cifar100.npz
# Another self-supervised loss instead of SimSiam.
method: css
steps: 1000
stages:
  self_supervised:
    objectives: {simsiam: false, rotation: {all_angles: false}}
