"""`JointModel.fit` and `export` keep the contracts of Keras."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfssl
from tests import helpers
from tfssl.training.input_validation import OrderedBatches


class StopEverySeventhStep(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.steps = []

    def get_next_stop(self, step):
        return (step // 7 + 1) * 7

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append(self.model.completed_steps)


def make_constant_model():
    """Returns a model whose loss depends only on the batch."""
    return helpers.make_model(optimizer=keras.optimizers.SGD(0.0), ema=0)


def fit_losses(model, batches, **options):
    return model.fit(batches, steps_per_epoch=2, verbose=0, **options).history["loss"]


def test_second_fit_and_restored_backup_continue_the_stream(tmp_path):
    model = make_constant_model()
    batches = model.batches(helpers.make_data(), 8, augment=None)
    expected = fit_losses(model, batches, epochs=2)
    model.step.assign(0)
    assert fit_losses(model, batches) + fit_losses(model, batches) == pytest.approx(expected)

    def interrupt_second_epoch(epoch, logs):
        if epoch == 1:
            raise InterruptedError

    model.step.assign(0)
    backup = keras.callbacks.BackupAndRestore(tmp_path)
    interruption = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt_second_epoch)
    with pytest.raises(InterruptedError):
        fit_losses(model, batches, epochs=2, callbacks=[backup, interruption])
    model.step.assign(0)
    assert fit_losses(model, batches, epochs=2, callbacks=backup) == pytest.approx(expected[1:])


def test_several_steps_in_a_call_stop_exactly_and_read_no_logs():
    model = helpers.make_model()
    model.compile("sgd", steps_per_execution=4)
    callback = StopEverySeventhStep()
    with mock.patch.object(model.log_accumulator, "read", wraps=model.log_accumulator.read) as read:
        model.fit(*helpers.make_images(), 10, 2, 0, [callback])
    assert callback.steps == [4, 6, 7, 11, 12]
    assert (model.step.numpy(), read.call_count) == (12, 2)


def test_compiled_step_contains_nothing_but_one_xla_call():
    model = helpers.make_model(jit_compile=True)
    batches = model.batches(helpers.make_data(), 8, on_device=True)
    step = tf.function(lambda arrays: model.train_step(batches.bind(arrays)), autograph=False)
    operations = step.get_concrete_function(batches.arrays).graph.get_operations()
    (call,) = (op for op in operations if op.type not in ("Placeholder", "Identity", "NoOp", "Const"))
    assert call.get_attr("_XlaMustCompile")


def test_other_keras_inputs_train():
    model = helpers.make_model()
    images, labels = helpers.make_images()
    model.fit(OrderedBatches(tfssl.data.Examples(images, labels), 30), epochs=2, verbose=0)
    model.fit(iter([(images, labels)] * 3), steps_per_epoch=3, verbose=0)
    history = model.fit(images, np.eye(3)[labels], 30, validation_split=0.5, shuffle=False, verbose=0).history
    assert "val_accuracy" in history
    assert np.isfinite(model.train_on_batch(images, labels))
    assert model.completed_steps == 9


@pytest.mark.parametrize("labels", [[1, 3], [-1, 0], [0.5, 1], [[0, 1], [1, 0]]])
def test_invalid_labels_of_a_dataset_are_rejected(labels):
    dataset = tf.data.Dataset.from_tensors((helpers.make_images(2)[0], np.array(labels)))
    with pytest.raises(tfssl.UserError, match="class index in 0..2"):
        helpers.make_model().fit(dataset, verbose=0)


def test_learning_rate_callback_with_a_schedule_is_rejected():
    model = helpers.make_model(optimizer=tfssl.Optimizer().build(10))
    with pytest.raises(tfssl.UserError, match="ReduceLROnPlateau"):
        model.fit(*helpers.make_images(), callbacks=keras.callbacks.ReduceLROnPlateau())


def test_batches_of_a_dataset_name_load_data():
    with pytest.raises(tfssl.UserError, match="load_data"):
        helpers.make_model().batches(tf.data.Dataset.range(1))


def test_unfrozen_backbone_is_averaged_and_saved(tmp_path):
    backbone = helpers.make_backbone()
    backbone.trainable = False
    model = tfssl.JointModel(backbone, "012")
    model.compile("sgd")
    model.fit(*helpers.make_images(), verbose=0)
    backbone.trainable = True
    model.compile("sgd")
    assert list(map(id, model.average.sources)) == list(map(id, [*backbone.weights, *model.head.weights]))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    tf.nest.map_structure(np.testing.assert_array_equal, loaded.average.get_weights(), model.average.get_weights())


def test_export_expands_the_home_directory_and_keeps_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "notes.txt").touch()
    model = helpers.make_model()
    model.export("~")
    model.export("~/model.tflite", format="litert")
    assert {"notes.txt", "saved_model.pb", "variables", "model.tflite"} <= {path.name for path in tmp_path.iterdir()}
