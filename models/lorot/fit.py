"""LoRot-E on the Keras API: python models/lorot/fit.py [DATA] [STEPS] [EXPORT_DIRECTORY]"""

import sys

import tfssl


def main(source="demo", steps="1500", output="runs/lorot_export"):
    data = tfssl.load_data(source)
    objectives = [tfssl.Supervised(), tfssl.LoRot(variant="e", weight=0.1)]
    model = tfssl.JointModel(tfssl.backbones.small_convnet(data.input_shape), data.class_names, objectives)
    model.compile(tfssl.Optimizer(name="muon").build(int(steps)))
    model.fit(model.batches(data), steps_per_epoch=int(steps), validation_data=data.val)
    model.export(output)
    return model.evaluate(data.test, return_dict=True)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
