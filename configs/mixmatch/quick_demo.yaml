# tfssl train --config=configs/mixmatch/quick_demo.yaml
# Takes 1 to 2 minutes on two cores.
method: mixmatch
steps: 1500
