# tfssl train --config=configs/swwae/quick_strides.yaml --data=cifar10.npz
# A network without pools: SAE decodes from its named feature maps.
method: sae_layerwise
backbone: wrn-10-1
labels_per_class: 100
steps: 600
