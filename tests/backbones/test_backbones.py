import keras
import numpy as np
from absl.testing import parameterized

from tests import helpers
from tfssl import backbones
from tfssl.backbones import Top, adapter, layers

CIFAR = (32, 32, 3)


def count_parameters(model, classes=0):
    return sum(int(np.prod(w.shape)) for w in model.trainable_weights) + (model.output.shape[-1] + 1) * classes


class BackbonesTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ("wide_resnet", {}, CIFAR, 10, 1_467_610),
        ("wrn-40-2", {"variant": "original"}, CIFAR, 0, 2_242_256),
        ("nin", {"blocks": 3}, CIFAR, 4, 1_004_484),
        ("nin", {"blocks": 4}, CIFAR, 4, 1_411_140),
        ("nin", {"blocks": 5}, CIFAR, 4, 1_817_796),
        ("alexnet", {}, (224, 224, 3), 4, 57_030_724),
        ("resnet18", {}, CIFAR, 0, 11_166_144),
        ("resnet32", {}, CIFAR, 0, 463_504),
        ("resnet50", {}, (224, 224, 3), 0, 23_508_032),
    )
    def test_parameter_counts(self, name, options, shape, classes, expected):
        self.assertEqual(
            count_parameters(backbones.build(name, helpers.make_noise(0, *shape), options), classes), expected
        )

    def test_feature_maps_and_tops_have_the_papers_shapes(self):
        nin = backbones.nin(CIFAR)
        shapes = [x.shape[1:] for x in backbones.feature_maps(nin).values()]
        self.assertEqual(shapes, [(16, 16, 96)] + [(8, 8, 192)] * 3)
        self.assertEqual(count_parameters(Top(kind="nonlinear", frozen=True).build(nin, 10), 10), 2_500_410)
        self.assertEqual(count_parameters(Top(kind="conv", frozen=True).build(nin, 10), 10), 408_586)
        maps = backbones.feature_maps(backbones.alexnet((224, 224, 3)))
        sizes = [backbones.probe_heads.apply_top_layers(maps[f"conv{n}"], "linear", 10).shape[-1] for n in range(1, 6)]
        self.assertEqual(sizes, [9216, 9408, 9600, 9216, 9216])

    def test_copy_keeps_only_the_weights_up_to_the_feature_map(self):
        old = backbones.small_convnet(CIFAR, width=8)
        new = Top(feature_map="block2", kind="copy").build(old, 10)
        kernels = [[w.numpy() for w in model.weights if w.name == "kernel"] for model in (old, new)]
        self.assertEqual([np.array_equal(*pair) for pair in zip(*kernels, strict=True)], [True, True, False, False])

    def test_pooling_matches_the_papers_framework(self):
        x = np.arange(16.0).reshape(1, 4, 4, 1)
        self.assertAllClose(
            layers.apply_padded_pooling(x, keras.layers.AveragePooling2D)[0, ..., 0], [[10 / 9, 8 / 3], [17 / 3, 10]]
        )
        self.assertAllClose(layers.apply_padded_pooling(x, keras.layers.MaxPooling2D)[0, ..., 0], [[5, 7], [13, 15]])
        for side, cells in ((13, 5), (13, 6), (27, 7), (55, 12)):
            row = np.random.default_rng(side).random(side)
            expected = [row[i * side // cells : -(-(i + 1) * side // cells)].max() for i in range(cells)]
            pooled = keras.layers.AdaptiveMaxPooling2D(cells)(np.tile(row, (side, 1))[None, ..., None])
            self.assertAllClose(pooled[0, 0, :, 0], expected)

    @parameterized.parameters((4, 4, 1), (28, 28, 1), (33, 70, 3), (224, 224, 3))
    def test_small_convnet_accepts_any_size(self, *shape):
        self.assertLessEqual(
            min(list(backbones.feature_maps(backbones.small_convnet(shape)).values())[-1].shape[1:3]), 5
        )

    def test_adapter_removes_a_softmax_classifier_and_pools_a_map(self):
        self.assertEqual(backbones.adapt(helpers.make_backbone()).output.shape, (None, 6))
        head = [keras.layers.Flatten(), keras.layers.Dense(7), keras.layers.Dense(2, "softmax")]
        self.assertEqual(backbones.adapt(keras.Sequential([keras.Input(CIFAR), *head])).output.shape, (None, 7))
        with self.assertRaisesUserError("keras.Input"):
            backbones.adapt(keras.Sequential([keras.layers.Conv2D(1, 1)]))

    def test_unknown_name_lists_the_valid_names(self):
        with self.assertRaisesUserError("'block9'.*block1, block2, block3, block4"):
            adapter.build_feature_extractor(backbones.small_convnet(CIFAR), ["block9"])
        with self.assertRaisesUserError("'vgg'.*wide_resnet"):
            backbones.build("vgg", helpers.make_noise(0, *CIFAR), {})
