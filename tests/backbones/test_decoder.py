import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import helpers
from tfssl import backbones
from tfssl.backbones import adapter, graph_utils, pooling
from tfssl.backbones.decoder import Decoder, Unpool
from tfssl.objectives import losses

X = helpers.as_float32([[1, 5, 2, 0], [3, 4, 8, 6], [0, 0, 7, 1], [0, 0, 2, 7]])[None, :, :, None]


def unpool_in_loops(x, values, size, stride):
    total = np.zeros_like(x)
    count = np.zeros_like(x)
    for n, row, column, channel in np.ndindex(values.shape):
        top = row * stride[0]
        left = column * stride[1]
        down, across = divmod(x[n, top : top + size[0], left : left + size[1], channel].argmax(), size[1])
        total[n, top + down, left + across, channel] += values[n, row, column, channel]
        count[n, top + down, left + across, channel] += 1
    return total / count.clip(min=1)


class PoolingTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters("float32", "float16", "bfloat16")
    def test_worked_example(self, dtype):
        values, switches = pooling.max_pool(tf.cast(X, dtype))
        self.assertAllEqual(values[0, ..., 0], [[5, 8], [0, 7]])
        self.assertAllEqual(switches[0, ..., 0], [[1, 2], [0, 0]])
        cases = [
            (switches, [[0, 5, 0, 0], [0, 0, 8, 0], [0, 0, 7, 0], [0, 0, 0, 0]], 60, [[2, 7], [9, 11]]),
            (None, [[0, 0, 0, 0], [0, 5, 0, 8], [0, 0, 0, 0], [0, 0, 0, 7]], 81, [[6, 8], [14, 16]]),
        ]
        for case_switches, expected, loss, gradient in cases:
            with tf.GradientTape() as tape:
                tape.watch(values)
                outputs = pooling.max_unpool(values, case_switches, (4, 4))
            self.assertAllEqual(outputs[0, ..., 0], expected)
            self.assertEqual(losses.half_squared_error(np.tile(X, [2, 1, 1, 1]), tf.tile(outputs, [2, 1, 1, 1])), loss)
            upstream = tf.cast(np.arange(1, 17).reshape(X.shape), dtype)
            self.assertAllEqual(tape.gradient(outputs, values, upstream)[0, ..., 0], gradient)

    def test_overlapping_values_are_averaged(self):
        x = tf.pad(tf.fill([1, 1, 1, 1], 9.0), [[0, 0], [2, 2], [2, 2], [0, 0]])
        windows = pooling.Windows((3, 3), (2, 2))
        _, switches = pooling.max_pool(x, windows)
        self.assertAllEqual(switches[0, ..., 0], [[8, 6], [2, 0]])
        values = tf.reshape([1.0, 2, 3, 6], [1, 2, 2, 1])
        self.assertAllEqual(pooling.max_unpool(values, switches, (5, 5), windows), x / 3)

    @parameterized.parameters(((2, 2), (2, 2)), ((3, 3), (2, 2)), ((3, 2), (1, 3)))
    def test_odd_sizes_with_ties_agree_with_loops(self, size, stride):
        x = tf.constant(helpers.make_noise(2, 7, 10, 3) // 100, tf.float32)
        windows = pooling.Windows(size, stride)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            values, switches = pooling.max_pool(x, windows)
            expected_values = tf.nn.max_pool_with_argmax(x, size, stride, "VALID")[0]
            new_values = tf.Variable(helpers.as_float32(helpers.make_noise(*values.shape)))
            outputs = pooling.max_unpool(new_values, switches, (7, 10), windows)
        self.assertAllEqual(values, expected_values)
        self.assertAllClose(outputs, unpool_in_loops(x.numpy(), new_values.numpy(), size, stride))
        self.assertAllClose(
            tape.gradient(values, x, new_values.value()), tape.gradient(expected_values, x, new_values.value())
        )
        # Unpooling is linear, so its gradient is its adjoint.
        self.assertAllClose(
            tf.reduce_sum(tape.gradient(outputs, new_values, x) * new_values), tf.reduce_sum(outputs * x), 1e-5
        )

    def test_same_padding(self):
        x = -helpers.as_float32(np.arange(25).reshape(1, 5, 5, 1)) - 1
        pooling_layer = keras.layers.MaxPooling2D(3, 2, "same")
        outputs = Unpool(pooling_layer, "known")(pooling_layer(x), x).numpy()
        self.assertAllEqual(np.sort(outputs[outputs != 0]), np.sort(pooling_layer(x), None))
        self.assertAllEqual(outputs[outputs != 0], x[outputs != 0])


class DecoderTest(helpers.TestCase, parameterized.TestCase):
    def check_shapes(self, encoder, *arguments):
        decoder = Decoder(encoder, *arguments)
        encoder_outputs = graph_utils.with_intermediate_outputs(encoder, decoder.required_layer_names)(
            helpers.as_float32(helpers.make_noise(1, *encoder.input_shape[1:]))
        )
        for name, outputs in decoder.reconstruct_levels(encoder_outputs, stacked=True).items():
            self.assertEqual(outputs.shape, encoder_outputs[name].shape)
        return decoder

    def test_vgg16_has_the_parameter_counts_of_the_paper(self):
        encoder = backbones.vgg16((32, 32, 3), dense=8)
        decoder = self.check_shapes(encoder, "known")
        self.assertEqual(decoder.levels, ["image", "pool1", "pool2", "pool3", "pool4", "pool5"])
        self.assertEqual(decoder.count_params(), 14_714_179)
        self.assertEqual(adapter.build_feature_extractor(encoder, ["pool5"]).count_params(), 14_714_688)
        activations = [
            layer.activation.__name__ for block in decoder.blocks[::-1] for layer in block.layers if layer.weights
        ]
        self.assertEqual(activations, ["relu"] * 12 + ["linear"])

    @parameterized.parameters(("conv3", 3), ("fc6", 4), ("fc8", 6))
    def test_alexnet_from_any_depth(self, start, blocks):
        backbone = backbones.caffenet((70, 70, 3), dense=8)
        encoder = keras.Model(backbone.input, keras.layers.Dense(5, name="fc8")(backbone.output))
        self.assertLen(self.check_shapes(encoder, "known", start).blocks, blocks)

    def test_custom_model_with_odd_sizes(self):
        encoder = keras.Sequential([keras.Input((29, 23, 1))])
        for layer in (
            keras.layers.Conv2D(4, 3, activation="tanh"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(4, 4, 2),
            keras.layers.AveragePooling2D(2),
        ):
            encoder.add(layer)
        self.assertLen(self.check_shapes(adapter.adapt(encoder), "known").blocks, 2)

    def test_strided_encoder_supports_only_fixed_switches(self):
        encoder = backbones.wide_resnet((14, 14, 3), 10, 1)
        self.assertEqual(self.check_shapes(encoder, "fixed").levels, ["image", "block1", "block2", "block3"])
        with self.assertRaisesUserError("SWWAE needs pooling switches"):
            Decoder(encoder, "known")

    def test_names_the_layer_that_cannot_be_mirrored(self):
        images = keras.Input((8, 8, 3))
        x = keras.layers.Concatenate(name="both_paths")([keras.layers.Conv2D(2, 1)(images), images])
        with self.assertRaisesUserError("'both_paths' .Concatenate. cannot be mirrored"):
            Decoder(keras.Model(images, keras.layers.MaxPooling2D()(x)), "fixed")
