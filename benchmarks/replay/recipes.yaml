# Recipes that compare each method with a baseline of equal length on a GPU. Each holds keyword arguments of
# `tfssl.train`, and `seeds` and `outliers` (see `lower_recipe`). The prefix of a name is the directory under models/
# that receives its results.

# Step times. A threshold of 0 keeps every unlabelled image, which is the most expensive case.
timing_uda: &timing_uda
  data: cifar10.npz
  method: uda
  labels_per_class: 400
  steps: 100000
  objectives: {uda: {threshold: 0}}
timing_uda_muon:
  <<: *timing_uda
  steps: 30000

uda_4000: &uda_4000 {data: cifar10.npz, method: uda, labels_per_class: 400, steps: 30000}
uda_4000_baseline: {<<: *uda_4000, method: supervised_strong}
uda_4000_rotnet: {<<: *uda_4000, method: rotnet}
uda_250: &uda_250 {data: cifar10.npz, method: uda, labels_per_class: 25, steps: 30000}
uda_250_baseline: {<<: *uda_250, method: supervised_strong}

# The paper's recipe with 40 epochs for each stage, instead of 100.
rotnet_conv: &rotnet
  config: configs/rotnet/paper_cifar10_conv_short.yaml
  data: cifar10.npz
  steps: 31280
rotnet_random:
  config: configs/rotnet/paper_cifar10_random.yaml
  data: cifar10.npz
  steps: 15640
rotnet_supervised:
  config: configs/rotnet/paper_cifar10_supervised.yaml
  data: cifar10.npz
  steps: 15640
rotnet_probe_block1: {<<: *rotnet, top: {kind: nonlinear, feature_map: block1}}
rotnet_probe_block2: {<<: *rotnet, top: {kind: nonlinear, feature_map: block2}}
rotnet_probe_block3: {<<: *rotnet, top: {kind: nonlinear, feature_map: block3}}
rotnet_probe_block4: {<<: *rotnet, top: {kind: nonlinear, feature_map: block4}}

# The authors' recipe for 100 epochs, with batches of 256 instead of 64.
lorot_resnet18: &lorot_resnet18
  config: configs/lorot/paper_cifar10_ood.yaml
  data: cifar10.npz
  outliers: cifar100.npz
  batch_size: 256
  steps: 19550
lorot_resnet18_baseline:
  <<: *lorot_resnet18
  objectives: {lorot: false}
lorot_wrn: &lorot_wrn
  data: cifar10.npz
  outliers: cifar100.npz
  method: lorot_e
  backbone: wide_resnet
  backbone_options: {depth: 16}
  batch_size: 256
  steps: 11730
  objectives: {lorot: {weight: 0.5}}
lorot_wrn_baseline:
  <<: *lorot_wrn
  method: supervised
  objectives: {}

# The baseline has the same four stages, with a reconstruction weight of 0 in the last.
swwae_1000: &swwae_1000
  data: cifar10.npz
  method: swwae_all
  labels_per_class: 100
  steps: 8600
  seeds: [0, 1, 2]
swwae_1000_baseline:
  <<: *swwae_1000
  stages: &without_reconstruction {joint: {objectives: {reconstruction: false}}}
swwae_50000: &swwae_50000
  data: cifar10.npz
  method: swwae_all
  batch_size: 256
  steps: 10750
swwae_50000_baseline: {<<: *swwae_50000, stages: *without_reconstruction}

# The paper's recipe at 32 pixels, with 6,000 episodes for each stage instead of 40,000.
css_paper: &css_paper
  config: configs/css/paper_cifar_fs_5shot.yaml
  data: cifar100.npz
  image_size: 32
  steps: 18000
  validations: 10
  seeds: [0, 1]
  stages: &css_paper_stages
    pretrain: &css_pretrain {share: 1, objectives: {prototype: {projection: 2048}}}
    self_supervised: {share: 1, objectives: {simsiam: {units: 2048}}}
    meta: {share: 1, objectives: {prototype: {projection: 2048}}}
css_paper_no_condition:
  <<: *css_paper
  objectives: {condition: {weight: 0}}
css_paper_baseline:
  <<: *css_paper
  method: protonet
  stages: {}
css_default: &css_default {data: cifar100.npz, method: css, steps: 8000, seeds: [0, 1]}
css_default_baseline: {<<: *css_default, method: protonet}
