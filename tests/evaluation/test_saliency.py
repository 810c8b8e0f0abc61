import keras
import numpy as np

from tests import helpers
from tfssl.backbones import adapter
from tfssl.evaluation import saliency


def build_color_classifier():
    """Returns a model that scores each colour channel by its mean, after a rescaling and a strided convolution."""
    images = keras.Input((12, 12, 3))
    convolution = keras.layers.Conv2D(3, 1, strides=2, use_bias=False, name="convolution")
    features = keras.layers.GlobalAveragePooling2D()(convolution(keras.layers.Rescaling(1 / 255)(images)))
    head = keras.layers.Dense(3, use_bias=False, name="class_logits")
    model = keras.Model(images, keras.layers.Softmax(name="probabilities")(head(features)))
    convolution.set_weights([np.eye(3)[None, None]])
    head.set_weights([np.eye(3)])
    return model


class SaliencyTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.images = np.zeros((2, 12, 12, 3), np.uint8)
        self.images[:, :4, :4, 0] = 220
        self.images[:, 8:, 8:, 1] = 220

    def test_class_activation_peaks_at_the_evidence_of_the_class(self):
        red, green = saliency.compute_class_activation_maps(build_color_classifier(), self.images, np.array([0, 1]))
        self.assertAllEqual([red[0, 0], red[5, 5], green[0, 0], green[5, 5]], [1, 0, 0, 1])

    def test_attention_omits_the_preprocessed_input(self):
        maps = saliency.compute_attention_maps(adapter.adapt(build_color_classifier()), self.images)
        self.assertEqual(list(maps), ["convolution"])
        self.assertAllEqual(maps["convolution"][0].diagonal(), [1, 1, 0, 0, 1, 1])
