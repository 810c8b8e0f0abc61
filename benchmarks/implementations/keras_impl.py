"""Plain Keras on tfssl's architectures, with oneDNN enabled and precomputed training batches."""

import time

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import keras
import numpy as np
import tensorflow as tf
import worker
from keras import layers

HEAD_SIZES = {"rotnet": [4], "lorot": [10, 16]}


class PoolWithSwitches(layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_jit = False

    def call(self, x):
        return tuple(tf.nn.max_pool_with_argmax(x, 2, 2, "VALID", include_batch_in_index=True))


class Unpool(layers.Layer):
    def call(self, values, switches):
        _, height, width, channels = values.shape
        flat = tf.scatter_nd(tf.reshape(switches, [-1, 1]), tf.reshape(values, [-1]), [4 * tf.size(values, tf.int64)])
        return tf.reshape(flat, [-1, 2 * height, 2 * width, channels])


def build_swwae():
    """Returns `small_convnet` with a decoder. Its outputs are the logits and the summed reconstruction loss."""
    images = keras.Input((32, 32, 3))
    levels = [layers.Rescaling(1 / 64, -2)(images)]
    switches = []
    for width in (32, 64, 128):
        pooled, indices = PoolWithSwitches()(layers.Conv2D(width, 3, padding="same", use_bias=False)(levels[-1]))
        levels.append(layers.ReLU()(layers.BatchNormalization()(pooled)))
        switches.append(indices)
    x = levels.pop()
    features = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(128, 3, padding="same", use_bias=False)(x)))
    reconstruction_loss = 0
    for level, indices in zip(levels[::-1], switches[::-1], strict=True):
        x = layers.Conv2D(level.shape[-1], 3, padding="same", activation="relu")(Unpool()(x, indices))
        reconstruction_loss += keras.ops.mean(keras.ops.square(x - level), (1, 2, 3))
    return keras.Model(images, [layers.Dense(10)(layers.GlobalAveragePooling2D()(features)), reconstruction_loss])


def create_step_benchmark(path, method, network, batch_size):
    images, labels = worker.load_examples(path, batch_size)
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    if method == "swwae":
        model = build_swwae()
        losses = [cross_entropy, "mean_absolute_error"]
    else:
        backbone = getattr(tfssl.backbones, network)((32, 32, 3))
        logits = [layers.Dense(size)(backbone.output) for size in HEAD_SIZES.get(method, [10])]
        model = keras.Model(backbone.input, logits)
        losses = [cross_entropy] * len(logits)
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), losses)
    batches = tf.data.Dataset.from_tensors((images.astype(np.float32), (labels % 4,) * len(losses)))
    return worker.create_fit_benchmark(model, batches.repeat())


def create_randaugment_benchmark(path, library, image_size, batch_size):
    if library == "keras_cv":
        import keras_cv

        layer = keras_cv.layers.RandAugment((0, 255), augmentations_per_image=2)
    else:
        layer = layers.RandAugment(num_ops=2)
    images = tf.constant(worker.load_examples(path, batch_size, image_size)[0], tf.float32)
    augment_images = tf.function(layer)
    return worker.create_call_benchmark(lambda: augment_images(images, training=True).numpy(), time.process_time)


def create_predict_benchmark(model_path, image_directory, batch_size):
    def predict_directory():
        model = keras.saving.load_model(model_path)
        dataset = keras.utils.image_dataset_from_directory(
            image_directory,
            labels=None,
            batch_size=batch_size,
            image_size=model.input_shape[1:3],
            crop_to_aspect_ratio=True,
            shuffle=False,
            verbose=False,
        )
        model.predict(dataset, verbose=0)

    return worker.create_call_benchmark(predict_directory, needs_warmup=False)


if __name__ == "__main__":
    worker.serve_requests(globals())
