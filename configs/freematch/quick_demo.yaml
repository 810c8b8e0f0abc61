# tfssl train --config=configs/freematch/quick_demo.yaml
# Takes 1 to 2 minutes on two cores.
method: freematch
steps: 1500
