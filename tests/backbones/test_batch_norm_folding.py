import keras
import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.backbones import batch_norm_folding, data_dependent_init, graph_utils

IMAGES = helpers.as_float32(helpers.make_noise(8, 16, 16, 3))


def list_batch_norms(model):
    return [
        layer for layer in graph_utils.iter_leaf_layers(model) if isinstance(layer, keras.layers.BatchNormalization)
    ]


def randomize_batch_norms(model):
    rng = np.random.default_rng(0)
    for norm in list_batch_norms(model):
        norm.set_weights([rng.uniform(0.5, 1.5, weight.shape) for weight in norm.weights])
    return model


class FoldingTest(helpers.TestCase, parameterized.TestCase):
    def assert_same_outputs(self, outputs, expected, factor=1):
        self.assertAllClose(outputs / np.abs(expected).max() / factor, expected / np.abs(expected).max(), atol=1e-4)

    @parameterized.parameters(("small_convnet", 0), ("conv4", 0), ("resnet32", 0), ("wide_resnet", 13))
    def test_keeps_the_function(self, name, unfolded_count):
        model = randomize_batch_norms(getattr(tfssl.backbones, name)((16, 16, 3)))
        folded = batch_norm_folding.fold_batch_norm(model)
        self.assert_same_outputs(folded(IMAGES), model(IMAGES))
        self.assertLen(list_batch_norms(folded), unfolded_count)

    def test_leaves_what_cannot_be_folded(self):
        images = keras.Input((16, 16, 3))
        x = keras.layers.BatchNormalization()(keras.layers.MaxPooling2D()(keras.layers.Conv2D(4, 3)(images)))
        x = keras.layers.BatchNormalization()(keras.layers.Conv2D(4, 1, activation="relu")(x))
        shared = keras.layers.Conv2D(4, 1)(x)
        x = keras.layers.BatchNormalization()(shared) + shared
        z = keras.Input(x.shape[1:])
        nested = keras.Model(z, keras.layers.BatchNormalization(scale=False)(keras.layers.Dense(3)(z)))
        nested.compile("sgd", lambda targets, outputs: outputs)
        model = randomize_batch_norms(keras.Model(images, nested(x)))
        list_batch_norms(model)[0].gamma.assign([1, -1, 1, 1])  # a negative scale would turn the maximum into a minimum
        folded = batch_norm_folding.fold_batch_norm(model)
        self.assert_same_outputs(folded(IMAGES), model(IMAGES))
        self.assertLen(list_batch_norms(folded), 3)

    def test_rescaling_equalizes_the_rates_and_keeps_the_function(self):
        model = batch_norm_folding.fold_batch_norm(randomize_batch_norms(tfssl.backbones.small_convnet((16, 16, 3))))
        convolutions = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
        convolutions[1].set_weights([30 * weight for weight in convolutions[1].get_weights()])
        expected = model(IMAGES)
        before = data_dependent_init.compute_change_rates(model, convolutions, IMAGES)[0]
        factor = data_dependent_init.rescale_weights(model, IMAGES)
        self.assert_same_outputs(model(IMAGES), expected, factor)
        after = data_dependent_init.compute_change_rates(model, convolutions, IMAGES)[0]
        self.assertGreater(before.max() / before.min(), 100)
        self.assertLess(after.max() / after.min(), 1.5)
        with self.assertRaisesUserError("plain chain"):
            data_dependent_init.rescale_weights(
                batch_norm_folding.fold_batch_norm(tfssl.backbones.resnet32((16, 16, 3))), IMAGES
            )
