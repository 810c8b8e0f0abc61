# tfssl train --config=configs/rotnet/paper_imagenet_nonlinear_probe.yaml --data=FOLDER --backbone=RUN
# The non-linear probe on a frozen pre-trained AlexNet, on your copy of ImageNet. Vary top.feature_map from conv4 to
# conv5. A shift of up to 16 pixels approximates the crop of 224 from 256.
# Published: not verified. This recipe has not been run at full length.
method: supervised
image_size: 224
steps: 266920
batch_size: 192
augment: {flip: true, shift: 0.072, padding: reflect}
ema: 0
top: {feature_map: conv4, kind: copy, frozen: true}
optimizer: {name: sgd, learning_rate: 0.01, weight_decay: 0.0005, schedule: constant, drops: {0.25: 0.2, 0.5: 0.04, 0.75: 0.008}}
