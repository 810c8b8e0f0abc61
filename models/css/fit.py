"""CSS's three stages on the Keras API: python models/css/fit.py [DATA] [STEPS] [EXPORT_DIRECTORY]"""

import sys

import tfssl


def main(source="demo", steps="600", output="runs/css_export"):
    data = tfssl.load_data(source)

    def train_stage(backbone, objectives, step_fraction, teachers=()):
        step_count = round(step_fraction * int(steps))
        model = tfssl.JointModel(backbone, [], objectives, teachers=teachers)
        model.compile(tfssl.Optimizer(name="muon").build(step_count))
        model.fit(model.episodes(data), steps_per_epoch=step_count)
        return model

    supervised = tfssl.backbones.conv4(data.input_shape)
    self_supervised = tfssl.backbones.conv4(data.input_shape)
    train_stage(supervised, [tfssl.Prototype()], 0.6)
    train_stage(self_supervised, [tfssl.SimSiam(units=256), tfssl.Condition()], 0.1, teachers=[supervised])
    model = train_stage(supervised, [tfssl.Prototype(), tfssl.Fusion()], 0.3, teachers=[supervised, self_supervised])
    model.export(output)
    # The test set has the training classes. Pass examples of other classes to measure few-shot accuracy.
    return tfssl.evaluate(output, tuple(data.test), "fewshot")


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
