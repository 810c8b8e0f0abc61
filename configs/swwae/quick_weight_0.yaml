# tfssl train --config=configs/swwae/quick_weight_0.yaml
# The baseline: the same four stages, fine-tuned equally long without the reconstruction loss.
method: sae_first
steps: 600
stages:
  joint:
    objectives: {reconstruction: {weight: 0}}
