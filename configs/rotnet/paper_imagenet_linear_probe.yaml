# tfssl train --config=configs/rotnet/paper_imagenet_linear_probe.yaml --data=FOLDER --backbone=RUN
# The linear probe on a frozen pre-trained AlexNet, on your copy of ImageNet. Vary top.feature_map from conv1 to conv5.
# A shift of up to 16 pixels approximates the crop of 224 from 256.
# Published: not verified. This recipe has not been run at full length.
method: supervised
image_size: 224
steps: 233555
batch_size: 192
augment: {flip: true, shift: 0.072, padding: reflect}
ema: 0
top: {feature_map: conv4, kind: linear, frozen: true}
optimizer: {name: sgd, learning_rate: 0.01, weight_decay: 0.0005, schedule: constant, drops: {0.1429: 0.2, 0.4286: 0.04, 0.7143: 0.008}}
