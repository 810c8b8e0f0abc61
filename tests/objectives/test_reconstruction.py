import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.backbones import graph_utils
from tfssl.objectives.base import Step
from tfssl.training import devices


def build_scalar_model(wiring):
    """a1 = 2x and a2 = 3 a1, decoded by v / 4 and v / 2."""
    layers = [keras.Input((1, 1, 1)), keras.layers.Rescaling(1 / 255)]
    for _ in range(2):
        layers += [keras.layers.Conv2D(1, 1, padding="same", use_bias=False), keras.layers.MaxPooling2D(1)]
    objective = tfssl.Reconstruction(wiring=wiring, level_weights=[1, 1])
    model = tfssl.JointModel(keras.Sequential(layers), [], [objective])
    model.backbone.set_weights([np.full((1, 1, 1, 1), k) for k in (2, 3)])
    objective.decoder.set_weights(
        [np.full(w.shape, v) for w, v in zip(objective.decoder.weights, (0.5, 0, 0.25, 0), strict=True)]
    )
    return model, objective


def build_small_model(precision="float32", xla=False, **options):
    backbone = tfssl.backbones.small_convnet((12, 12, 3), width=8, depth=3)
    devices.set_precision(backbone, precision)
    model = tfssl.JointModel(backbone, ["0", "1", "2"], [tfssl.Supervised(), tfssl.Reconstruction(**options)])
    model.compile(keras.optimizers.Adam(1e-3), jit_compile=xla)
    return model


class ReconstructionTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(("first", 0.03125), ("all", 0.15625), ("layerwise", 0.125))
    def test_wirings(self, wiring, total):
        model, objective = build_scalar_model(wiring)
        with tf.GradientTape() as tape:
            outputs = graph_utils.with_intermediate_outputs(model.backbone, model.parts.intermediate_layer_names)(
                tf.fill([1, 1, 1, 1], 255.0)
            )
            logs = objective.score(Step([], None, {}, 0, 0, intermediate_outputs=outputs))
        self.assertAllClose(logs["loss/reconstruction"], total)
        if wiring != "first":  # a stopped target would give -0.375
            self.assertAllClose(
                tf.squeeze(tape.gradient(list(logs.values())[-1], model.backbone.weights[0].value)), 0.125
            )

    @parameterized.parameters(("float32", False), ("mixed_float16", True))
    def test_levels_start_out_equal_and_their_weights_then_hold(self, precision, xla):
        model, data = build_small_model(precision, xla, weight=0.5), helpers.make_data()
        batches = model.batches(data, 4, 6)
        self.assertEqual(batches.element_spec["reconstructed"]["inputs"].shape[0], 6)
        history = model.fit(batches, epochs=12, steps_per_epoch=1, verbose=0).history
        terms = [values for name, values in history.items() if name.startswith("reconstruction/")]
        self.assertAllClose([values[0] for values in terms], [0.5, 0.5])
        self.assertAllClose(history["loss/reconstruction"], np.sum(terms, 0))
        calibrated = model.objectives[1].initial_errors.numpy()
        model.fit(batches, steps_per_epoch=2, verbose=0)
        self.assertAllEqual(model.objectives[1].initial_errors, calibrated)

    def test_fits_arrays_and_the_classifier_contains_no_decoder(self):
        model, (images, labels) = build_small_model(), helpers.make_images()
        model.fit(images, labels, verbose=0)
        self.assertEqual(model.classifier().count_params(), model.backbone.count_params() + model.head.count_params())
        model.save(path := self.create_temp_directory() / "model.keras")
        loaded = keras.saving.load_model(path)
        self.assertAllClose(loaded.objectives[1].decoder.get_weights(), model.objectives[1].decoder.get_weights())
