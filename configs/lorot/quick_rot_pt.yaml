# tfssl train --config=configs/lorot/quick_rot_pt.yaml --data=cifar10.npz
# Rot(PT): the class head gets the upright batch, and the rotation head a rotated copy.
method: supervised
steps: 1500
objectives:
  rotation: {images: labeled_copy, all_angles: false, weight: 0.5}
