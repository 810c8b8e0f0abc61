"""SWWAE-all's four stages on the Keras API: python models/swwae/fit.py [DATA] [STEPS] [EXPORT_DIRECTORY]"""

import sys

import tfssl


def main(source="demo", steps="600", output="runs/swwae_export"):
    data = tfssl.load_data(source)
    backbone = tfssl.backbones.small_convnet(data.input_shape)
    heads = {}
    for step_fraction, learning_rate, trains_encoder, objectives in [
        (0.5, 0.01, True, [tfssl.Supervised()]),
        (0.1, 0.01, False, [tfssl.Reconstruction(wiring="layerwise")]),
        (0.05, 0.01, False, [tfssl.Reconstruction(wiring="all")]),
        (0.35, 0.003, True, [tfssl.Supervised(), tfssl.Reconstruction(wiring="all", weight=0.1)]),
    ]:
        step_count = round(step_fraction * int(steps))
        backbone.trainable = trains_encoder
        model = tfssl.JointModel(backbone, data.class_names if trains_encoder else [], objectives)
        model.inherit(heads)  # Copies the classification head and the decoder from the earlier stages.
        model.compile(tfssl.Optimizer(name="muon", learning_rate=learning_rate).build(step_count))
        model.fit(model.batches(data), steps_per_epoch=step_count)
        heads |= model.parts.heads
    model.export(output)
    return model.evaluate(data.test, return_dict=True)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
