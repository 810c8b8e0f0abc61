# tfssl train --config=configs/uda/quick_demo.yaml
# UDA on the embedded Fashion-MNIST subset, in about a minute on two cores.
method: uda
data: demo
steps: 600
