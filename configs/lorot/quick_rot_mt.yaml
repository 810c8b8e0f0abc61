# tfssl train --config=configs/lorot/quick_rot_mt.yaml --data=cifar10.npz
# Rot(MT): one rotated batch feeds both the class head and the rotation head.
method: supervised
steps: 1500
objectives:
  rotation: {images: labeled, weight: 0.5}
