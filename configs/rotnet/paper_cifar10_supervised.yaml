# tfssl train --config=configs/rotnet/paper_cifar10_supervised.yaml
# The supervised NIN that RotNet is compared with: 200 epochs of CIFAR-10 from TFDS.
# Published: not verified. This recipe has not been run at full length.
method: supervised
data: tfds:cifar10
backbone: nin
backbone_options: {blocks: 3, normalization: [[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]]}
steps: 78200
batch_size: 128
augment: {flip: true, shift: 0.125, padding: zero}
ema: 0
optimizer: {name: sgd, learning_rate: 0.1, weight_decay: 0.0005, schedule: constant, drops: {0.3: 0.2, 0.6: 0.04, 0.8: 0.008}}
