from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.backbones import fused_batch_norm
from tfssl.optimizers.muon import Muon
from tfssl.training import devices, gradients

CUTOUT_ONLY = tfssl.augment.RandAugment(operations=0)  # It is fast to trace.


def make_uda_objectives(**options):
    return [tfssl.Supervised(**options), tfssl.UDA(threshold=0.4, augment=CUTOUT_ONLY)]


def fit_model(model, steps=4, **options):
    model.fit(model.batches(helpers.make_data(), 8, 16), steps_per_epoch=steps, verbose=0, **options)
    return model


def flatten_weights(model):
    return np.concatenate([np.ravel(w.numpy()) for w in model.classifier().weights])


class KerasApiTest(helpers.TestCase):
    def test_fit_callbacks_save_and_export_all_agree(self):
        root, data, model = (
            self.create_temp_directory(),
            helpers.make_data(),
            helpers.make_model([*make_uda_objectives(), tfssl.Rotation()], batch_norm=True),
        )
        callbacks = [
            keras.callbacks.ModelCheckpoint(root / "{epoch}.keras"),
            keras.callbacks.EarlyStopping("val_accuracy", patience=9),
            keras.callbacks.ReduceLROnPlateau(),
            keras.callbacks.CSVLogger(root / "log.csv"),
            keras.callbacks.TensorBoard(root / "board"),
        ]
        history = fit_model(model, 30, epochs=2, validation_data=data.val, callbacks=callbacks).history.history
        self.assertContainsSubset(["loss/supervised", "loss/consistency", "loss/rotation", "mask_rate"], history)
        self.assertEqual((model.step.numpy(), model.total_steps.numpy()), (60, 60))
        self.assertAllClose(model.evaluate(data.val, verbose=0), [history["val_loss"][-1], 1])

        expected = model.predict(data.test.inputs, verbose=0)
        self.assertAllClose(expected.sum(-1), np.ones(30))
        model.export(root / "export")
        exported = tf.saved_model.load(str(root / "export"))
        self.assertAllClose(exported.serve(data.test.inputs)["probabilities"], expected, atol=1e-5)
        loaded = keras.saving.load_model(root / "2.keras")
        self.assertAllClose(loaded.predict(data.test.inputs, verbose=0), expected)
        self.assertAllClose(flatten_weights(fit_model(loaded)), flatten_weights(fit_model(model)), atol=1e-5)

    def test_fit_on_arrays_and_plain_datasets(self):
        x, y = helpers.make_images()
        for arguments in ((x, y), (tf.data.Dataset.from_tensor_slices((x.astype("float32"), y)).batch(32),)):
            model = helpers.make_model([tfssl.Supervised(), tfssl.LoRot()])
            model.fit(*arguments, epochs=10, verbose=0)
            self.assertEqual(model.step.numpy(), 20)
            self.assertAllEqual(model.predict(x, verbose=0).argmax(-1), y)

    def test_invalid_arguments_raise_user_errors(self):
        (x, y), model = helpers.make_images(), helpers.make_model()
        scaled = tf.data.Dataset.from_tensor_slices(x / 255).batch(4)
        for call in (lambda: model.predict(x / 255), lambda: model.predict(scaled), lambda: model.fit(x / 255, y)):
            with self.assertRaisesUserError("0..255"):
                call()
        with self.assertRaisesUserError("model.batches"):
            helpers.make_model(make_uda_objectives()).fit(x, y)
        with self.assertRaisesUserError("steps_per_epoch"):
            model.fit(model.batches(helpers.make_data()))
        with self.assertRaisesUserError("class index"):
            model.fit(x, y + 1)

    def test_batches_start_at_the_models_step_and_cover_each_epoch(self):
        model, data = helpers.make_model(), helpers.make_data()
        first = [views["labeled"]["inputs"].numpy() for views in model.batches(data, 20, augment=None).take(6)]
        self.assertLen(np.unique(np.concatenate(first[:3]), axis=0), 60)
        self.assertNotAllEqual(first[0], first[3])
        self.assertIs(model.batches(data).options().autotune.enabled, False)  # Its thread delays the end of fit.
        model.step.assign(4)
        self.assertAllEqual(next(iter(model.batches(data, 20, augment=None)))["labeled"]["inputs"], first[4])


class StepTest(helpers.TestCase, parameterized.TestCase):
    def test_average_covers_batch_norm_statistics(self):
        model, training_weights = helpers.make_model(batch_norm=True, ema=0.15), []
        fit_model(
            model,
            5,
            callbacks=[
                keras.callbacks.LambdaCallback(
                    on_train_batch_end=lambda batch, logs: training_weights.append(flatten_weights(model))
                )
            ],
        )
        expected = training_weights[0]
        for step, value in enumerate(training_weights):
            decay = min(0.15, step / (step + 9))
            expected = decay * expected + (1 - decay) * value
        self.assertAllClose(flatten_weights(model), expected, atol=1e-5)
        self.assertNotAllClose(expected, training_weights[-1])

    def test_a_step_is_traced_once(self):
        model = helpers.make_model(make_uda_objectives())
        with mock.patch.object(gradients, "compute_gradients", wraps=gradients.compute_gradients) as traced:
            fit_model(fit_model(model, 20), 3, epochs=2)
        self.assertEqual(traced.call_count, 1)

    def test_copies_share_a_pseudo_label(self):
        model = helpers.make_model(
            [tfssl.Supervised(), tfssl.UDA(threshold=0, copies=4, augment=CUTOUT_ONLY.model_copy(update={"cutout": 0}))]
        )
        views = next(iter(model.batches(helpers.make_data(), 8, 16, augment=None)))
        self.assertAllEqual(np.repeat(views["clean"]["inputs"], 4, 0), views["augmented"]["inputs"])
        logs = model.fit(model.batches(helpers.make_data(), 8, 16), steps_per_epoch=1, verbose=0).history
        self.assertEqual((logs["mask_rate"], sum(model.log_accumulator.read().means["pseudo_label_counts"])), ([1], 16))
        with self.assertRaisesUserError("multiple of 4"):
            model.batches(helpers.make_data(), 8, 10)

    def test_augmenting_on_the_device_learns_on_two_replicas(self):
        with helpers.get_mirrored_strategy().scope():
            model, data = (
                helpers.make_model([*make_uda_objectives(), tfssl.LoRot()], jit_compile=True),
                helpers.make_data(),
            )
        model.fit(model.batches(data, 8, 16, on_device=True), steps_per_epoch=40, verbose=0)
        self.assertAllEqual(model.predict(data.test.inputs, verbose=0).argmax(-1), data.test.labels)

    def test_two_fits_equal_one(self):
        once = fit_model(helpers.make_model(batch_norm=True, ema=0.9), 6)
        self.assertAllClose(
            flatten_weights(fit_model(fit_model(helpers.make_model(batch_norm=True, ema=0.9), 3), 3)),
            flatten_weights(once),
        )

    def test_weight_decay_is_coupled_and_clipping_bounds_the_step(self):
        start = flatten_weights(helpers.make_model())
        plain, decayed = (flatten_weights(fit_model(helpers.make_model(weight_decay=decay), 1)) for decay in (0, 0.5))
        self.assertAllClose(plain - decayed, 0.1 * 0.5 * start)
        clipped = flatten_weights(fit_model(helpers.make_model(clip_norm=0.01), 1))
        self.assertAllClose(np.linalg.norm(clipped - start), 0.1 * 0.01)

    def test_accumulation_and_xla_change_nothing(self):
        expected = flatten_weights(fit_model(helpers.make_model(make_uda_objectives())))
        self.assertAllClose(
            flatten_weights(fit_model(helpers.make_model(make_uda_objectives(), accumulate=2))), expected, atol=1e-5
        )
        compiled = fit_model(helpers.make_model(make_uda_objectives(), accumulate=2, jit_compile=True))
        self.assertTrue(compiled.use_xla)
        self.assertAllClose(flatten_weights(compiled), expected, atol=1e-5)

    @parameterized.parameters("mixed_float16", "mixed_bfloat16")
    def test_mixed_precision_follows_float32(self, policy):
        backbone = helpers.make_backbone(batch_norm=True)
        devices.set_precision(backbone, policy)
        model = tfssl.JointModel(backbone, "012", clip_norm=0.5)
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9), jit_compile=True)
        self.assertEqual(isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer), policy == "mixed_float16")
        expected = flatten_weights(fit_model(helpers.make_model(batch_norm=True, clip_norm=0.5)))
        self.assertAllClose(flatten_weights(fit_model(model)), expected, atol=0.02)

    def test_the_global_mixed_policy_trains_and_exports(self):
        keras.mixed_precision.set_global_policy("mixed_float16")
        self.addCleanup(keras.mixed_precision.set_global_policy, "float32")
        objectives = [tfssl.Supervised(), tfssl.LoRot(), tfssl.PGD(steps=1), tfssl.SupervisedContrastive(weight=0.1)]
        model, test = fit_model(helpers.make_model(objectives, batch_norm=True), 40), helpers.make_data().test
        model.export(path := self.create_temp_directory())
        exported = tf.saved_model.load(str(path))
        self.assertAllEqual(np.argmax(exported.serve(test.inputs)["probabilities"], -1), test.labels)

    def test_fused_batch_norm_equals_the_stock_layer(self):
        x = helpers.make_noise(4, 12, 12, 3).astype("float32")
        stock, other = (tfssl.backbones.adapt(helpers.make_backbone(batch_norm=True)) for _ in range(2))
        graph = fused_batch_norm.with_fused_batch_norm(other)
        self.assertIn(
            "FusedBatchNormV3", str(tf.function(graph).get_concrete_function(x, training=True).graph.as_graph_def())
        )
        self.assertAllClose(graph(x, training=True), stock(x, training=True), atol=1e-5)
        self.assertAllClose(other.get_weights(), stock.get_weights(), atol=1e-5)

    def test_a_users_regularizer_counts_and_frozen_layers_stay(self):
        backbone = helpers.make_backbone(batch_norm=True)
        backbone.trainable = False
        before = backbone.get_weights()
        penalty = keras.layers.Conv2D(1, 1, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L2(10))
        model = tfssl.JointModel(keras.Sequential([keras.Input((12, 12, 3)), backbone, penalty]), "012")
        model.compile("sgd")
        logs = fit_model(model, 1).history.history
        self.assertAllClose(logs["loss"][0] - logs["loss/supervised"][0], 60, atol=1e-4)
        self.assertAllClose(backbone.get_weights(), before)


class ReplicasTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        (
            lambda: [tfssl.Supervised(tsa="linear"), tfssl.UDA(threshold=0.4, augment=CUTOUT_ONLY, align=True)],
            {"jit_compile": True, "clip_norm": 0.3, "weight_decay": 0.01, "accumulate": 1},
        ),
        (lambda: [*make_uda_objectives(), tfssl.Rotation(), tfssl.LoRot()], {"accumulate": 2}),
    )
    def test_two_replicas_give_the_weights_and_logs_of_one(self, objectives, options):
        val = helpers.make_data().val.take(np.arange(9))  # Its last batch leaves a replica empty.
        fit_options = {"epochs": 2, "validation_data": val, "validation_batch_size": 8}
        one = fit_model(helpers.make_model(objectives(), optimizer=Muon(), **options), **fit_options)
        with helpers.get_mirrored_strategy().scope():
            two = helpers.make_model(objectives(), optimizer=Muon(), **options)
        fit_model(two, **fit_options)
        self.assertAllClose(flatten_weights(two), flatten_weights(one), atol=1e-4)
        self.assertAllClose(two.history.history, one.history.history, atol=1e-4)
        self.assertAllClose(two.predict(val.inputs, 8, verbose=0), one.predict(val.inputs, verbose=0), atol=1e-4)

    def test_an_image_gets_one_prediction_on_every_replica(self):
        with helpers.get_mirrored_strategy().scope():
            model = helpers.make_model(batch_norm=True)
        first, second = fit_model(model).predict(helpers.make_noise(1, 12, 12, 3).repeat(2, 0), 2, verbose=0)
        self.assertAllClose(first, second)

    def test_summary_save_load_and_export_inside_the_scope(self):
        root, images = self.create_temp_directory(), helpers.make_data().test.inputs
        with helpers.get_mirrored_strategy().scope():
            model = fit_model(helpers.make_model(batch_norm=True))
            model.summary()
            model.save(root / "model.keras")
            model.export(root / "export")
            loaded = keras.saving.load_model(root / "model.keras")
            expected = model.predict(images, verbose=0)
            self.assertAllClose(loaded.predict(images, verbose=0), expected)
            self.assertEqual(fit_model(loaded).step.numpy(), 8)
        exported = tf.saved_model.load(str(root / "export"))
        self.assertAllClose(exported.serve(images)["probabilities"], expected, atol=1e-5)

    def test_keras_clipping_and_accumulation_equal_one_replica(self):
        def make_model():
            optimizer = keras.optimizers.SGD(0.1, global_clipnorm=0.1, gradient_accumulation_steps=2)
            return helpers.make_model(optimizer=keras.optimizers.LossScaleOptimizer(optimizer))

        with helpers.get_mirrored_strategy().scope():
            mirrored = make_model()
        self.assertAllClose(flatten_weights(fit_model(mirrored)), flatten_weights(fit_model(make_model())), atol=1e-5)
