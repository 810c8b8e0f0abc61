"""RotNet's two stages on the Keras API: python models/rotnet/fit.py [DATA] [STEPS] [EXPORT_DIRECTORY]"""

import sys

import tfssl


def main(source="demo", steps="1000", output="runs/rotnet_export"):
    data = tfssl.load_data(source)
    optimizer = tfssl.Optimizer(name="muon")

    pretext = tfssl.JointModel(tfssl.backbones.small_convnet(data.input_shape), [], [tfssl.Rotation()])
    pretext.compile(optimizer.build(int(steps)))
    pretext.fit(pretext.batches(data, unlabeled_batch_size=16), steps_per_epoch=int(steps))

    top = tfssl.backbones.Top(feature_map="block2", kind="conv", frozen=True)
    model = tfssl.JointModel(top.build(pretext.backbone, len(data.class_names)), data.class_names)
    model.compile(optimizer.build(int(steps)))
    model.fit(model.batches(data), steps_per_epoch=int(steps), validation_data=data.val)
    model.export(output)
    return model.evaluate(data.test, return_dict=True)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
