"""UDA on the Keras API: python models/uda/fit.py [DATA] [STEPS] [EXPORT_DIRECTORY]"""

import sys

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import keras


def main(source="demo", steps="1500", output="runs/uda_export"):
    data = tfssl.load_data(source)
    augment = tfssl.augment.RandAugment("fixmatch")
    objectives = [tfssl.Supervised(augment=augment), tfssl.UDA(augment=augment)]
    backbone = tfssl.backbones.small_convnet(data.input_shape)
    model = tfssl.JointModel(backbone, data.class_names, objectives, weight_decay=5e-4)
    model.compile(keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.06, int(steps)), momentum=0.9))
    model.fit(model.batches(data, 32, 64), steps_per_epoch=int(steps), validation_data=data.val)
    model.export(output)
    return model.evaluate(data.test, return_dict=True)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
