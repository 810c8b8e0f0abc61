import numpy as np
import pytest
import tensorflow as tf

import tfssl
from tests import helpers
from tfssl.training import device_sampling


def permute_epochs(example_count, epoch_count):
    positions = tf.range(example_count * epoch_count, dtype=tf.int64)
    return device_sampling.permute_positions(positions, example_count, [1, 2]).numpy().reshape(epoch_count, -1)


def fit_on_device(jit_compile):
    model = helpers.make_model(jit_compile=jit_compile)
    model.fit(model.batches(helpers.make_data(), 8, augment=None, on_device=True), steps_per_epoch=9, verbose=0)
    return np.concatenate([np.ravel(weight) for weight in model.classifier().get_weights()])


@pytest.mark.parametrize("example_count", [1, 2, 7, 1000])
def test_each_epoch_is_a_permutation(example_count):
    assert (np.sort(permute_epochs(example_count, 5)) == np.arange(example_count)).all()


def test_each_example_is_equally_likely_at_a_position():
    frequencies = np.bincount(permute_epochs(10, 10_000)[:, 0]) / 10_000
    np.testing.assert_allclose(frequencies, 0.1, atol=0.012)


def test_consecutive_indices_are_uncorrelated():
    (indices,) = permute_epochs(10_000, 1)
    assert abs(np.corrcoef(indices[:-1], indices[1:])[0, 1]) < 0.04


def test_compiled_step_on_two_replicas_equals_uncompiled_step_on_one():
    with helpers.get_mirrored_strategy().scope():
        weights = fit_on_device(jit_compile=True)
    np.testing.assert_allclose(weights, fit_on_device(jit_compile=False), atol=1e-5)


@pytest.mark.parametrize("on_device", [True, "augmentation"])
def test_episodes_equal_those_of_the_host(on_device):
    model = helpers.make_model([tfssl.Prototype()])
    model.step.assign(3)
    actual, expected = (
        next(iter(model.episodes(helpers.make_data(), None, mode, shot=2, query=2))) for mode in (on_device, False)
    )
    tf.nest.map_structure(np.testing.assert_array_equal, actual, expected)
