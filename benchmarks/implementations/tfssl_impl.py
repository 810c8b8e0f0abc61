"""Benchmarks of tfssl. Its training steps include sampling, augmentation and the EMA update."""

import itertools
import os
import tempfile
import time

import tfssl  # isort: skip  (imported first, so that it can enable oneDNN)
import keras
import tensorflow as tf
import worker

from tfssl.backbones import pooling
from tfssl.objectives import losses

OBJECTIVE_CLASSES = {
    "supervised": [tfssl.Supervised],
    "rotnet": [tfssl.Rotation],
    "lorot": [tfssl.Supervised, tfssl.LoRot],
    "swwae": [tfssl.Supervised, tfssl.Reconstruction],
}


class FixedMaskRateUDA(tfssl.UDA):
    """UDA that masks out the least confident third of each batch, so that the mask rate does not drift."""

    def targets(self, clean_logits, step):
        confidence = tf.sort(tf.reduce_max(tf.nn.softmax(clean_logits), -1))
        return losses.sharpened_targets(clean_logits, 0.4, confidence[tf.size(confidence) // 3 - 1])


def create_uda_benchmark(path, image_size, labeled_size, unlabeled_size, is_masked, copies=1, precision="float32"):
    keras.config.set_dtype_policy(precision)
    data = tfssl.load_data(worker.load_examples(path, image_size=image_size), labels_per_class=20)
    consistency = FixedMaskRateUDA(copies=copies) if is_masked else tfssl.UDA(threshold=0, copies=copies)
    backbone = tfssl.backbones.wide_resnet(data.input_shape)
    model = tfssl.JointModel(backbone, data.class_names, [tfssl.Supervised(), consistency], weight_decay=5e-4)
    model.compile(keras.optimizers.SGD(0.03, momentum=0.9, nesterov=True))
    return worker.create_fit_benchmark(model, model.batches(data, labeled_size, unlabeled_size))


def create_step_benchmark(path, method, network, batch_size):
    data = tfssl.load_data(worker.load_examples(path))
    backbone = getattr(tfssl.backbones, network)(data.input_shape)
    objectives = [objective_class() for objective_class in OBJECTIVE_CLASSES[method]]
    model = tfssl.JointModel(backbone, data.class_names, objectives)
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.9))
    return worker.create_fit_benchmark(model, model.batches(data, batch_size, batch_size // 4))


def create_randaugment_benchmark(path, policy, image_size, batch_size):
    images = tf.constant(worker.load_examples(path, batch_size, image_size)[0])
    seeds = itertools.count()
    augment_images = tf.function(lambda seed: tfssl.augment.RandAugment(policy)(images, seed))
    return worker.create_call_benchmark(
        lambda: augment_images(tf.constant([0, next(seeds)])).numpy(), time.process_time
    )


def create_unpooling_benchmark(shape):
    inputs = tf.random.uniform(shape)
    output_gradients = tf.random.uniform(shape)

    @tf.function
    def compute_gradients(inputs, output_gradients):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = pooling.max_unpool(*pooling.max_pool(inputs), inputs.shape[1:3])
        return outputs, tape.gradient(outputs, inputs, output_gradients)

    def run_pass():
        compute_gradients(inputs, output_gradients)
        tf.test.experimental.sync_devices()

    return worker.create_call_benchmark(run_pass)


def create_episode_benchmark(path, mode):
    examples = worker.load_examples(path, 4000, class_count=20)
    data = tfssl.load_data(examples)
    model = tfssl.JointModel(tfssl.backbones.conv4(data.input_shape), [], [tfssl.Prototype(head="euclidean")])
    model.compile(keras.optimizers.Adam())
    if mode == "train":
        return worker.create_fit_benchmark(model, model.episodes(data, way=5, shot=5, query=16))
    directory = tempfile.TemporaryDirectory()
    model.export(directory.name)
    return worker.create_call_benchmark(lambda: tfssl.evaluate(directory.name, examples, "fewshot", episodes=600))


def create_predict_benchmark(export_path, image_directory):
    return worker.create_call_benchmark(lambda: tfssl.predict(export_path, image_directory), needs_warmup=False)


def write_exports(directory, network, image_size):
    """Writes one network as tfssl's export, as Keras's export and as a `.keras` file. Nothing is timed."""
    backbone = getattr(tfssl.backbones, network)((image_size, image_size, 3))
    model = tfssl.JointModel(backbone, list("0123456789"))
    model.export(f"{directory}/tfssl")
    classifier = keras.Model(model.input, model.output)
    classifier.export(f"{directory}/keras", verbose=False)
    classifier.save(f"{directory}/model.keras")
    return worker.Benchmark(lambda count: None, needs_warmup=False)


def create_accuracy_benchmark(path, labels_per_class):
    """Trains the default method. Its result is the seconds to the last step, the accuracy and the total seconds."""

    def train_model(steps):
        with tempfile.TemporaryDirectory() as directory:
            start = time.time()
            result = tfssl.train(
                None, path, directory, labels_per_class=labels_per_class, first_labels=True, steps=steps, progress=False
            )
            training_seconds = os.path.getmtime(f"{directory}/metrics.jsonl") - start
        return training_seconds, result["metrics"]["accuracy"], result["seconds"]

    return worker.Benchmark(train_model, needs_warmup=False)


if __name__ == "__main__":
    worker.serve_requests(globals())
