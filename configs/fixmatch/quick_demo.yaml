# tfssl train --config=configs/fixmatch/quick_demo.yaml
# Takes 1 to 2 minutes on two cores.
method: fixmatch
steps: 1500
