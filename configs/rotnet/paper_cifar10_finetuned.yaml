# tfssl train --config=configs/rotnet/paper_cifar10_finetuned.yaml
# RotNet, then the convolutional classifier with the backbone unfrozen. No recipe was released for this, so it reuses
# the frozen one's schedule. CIFAR-10 comes from TFDS; `share` counts epochs of 391 steps.
# Published: not verified. This recipe has not been run at full length.
method: rotnet
data: tfds:cifar10
backbone: nin
backbone_options: {blocks: 4, normalization: [[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]]}
steps: 117300
augment: {flip: true, shift: 0.125, padding: zero}
ema: 0
stages:
  pretrain:
    share: 200
    unlabeled_batch_size: 128
    objectives: {rotation: {angles: "4", all_angles: true}}
    optimizer: {name: sgd, learning_rate: 0.1, weight_decay: 0.0005, schedule: constant, drops: {0.3: 0.2, 0.6: 0.04, 0.8: 0.008}}
  classifier:
    share: 100
    batch_size: 128
    objectives: {supervised: {augment: null}}
    top: {feature_map: block2, kind: conv, frozen: false}
    optimizer: {name: sgd, learning_rate: 0.1, weight_decay: 0.0005, schedule: constant, drops: {0.35: 0.2, 0.7: 0.04, 0.85: 0.008}}
