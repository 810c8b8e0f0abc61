# tfssl train --config=configs/lorot/quick_adversarial.yaml --data=cifar10.npz
# PGD training with a short attack. Add --method=lorot_e for LoRot.
method: supervised
steps: 400
objectives:
  pgd: {epsilon: 8, step_size: 4, steps: 3}
