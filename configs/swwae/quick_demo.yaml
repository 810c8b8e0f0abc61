# tfssl train --config=configs/swwae/quick_demo.yaml
# Takes under a minute on two cores.
method: swwae_all
steps: 600
