# tfssl train --config=configs/lorot/quick_rot_da.yaml --data=cifar10.npz
# Rot(DA): whole-image rotation as plain augmentation.
method: supervised
steps: 1500
objectives:
  rotation: {images: labeled, weight: 0}
