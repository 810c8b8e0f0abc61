# tfssl train --config=configs/vat/quick_demo.yaml
# Takes 1 to 2 minutes on two cores.
method: vat
steps: 1500
