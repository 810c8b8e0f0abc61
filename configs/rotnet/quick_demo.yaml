# tfssl train --config=configs/rotnet/quick_demo.yaml
# RotNet on the embedded Fashion-MNIST subset, in about a minute on two cores.
method: rotnet
data: demo
steps: 1200
