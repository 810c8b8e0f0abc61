import math

import tensorflow as tf

from tfssl.training.log_accumulator import LogAccumulator, LogSummary


def test_read_returns_the_means_since_the_last_reset():
    accumulator = LogAccumulator()
    for loss in (1.0, 2.0):
        accumulator.add({"loss": tf.constant(loss), "counts": tf.constant([loss, 4])})
    assert accumulator.read(reset=True) == LogSummary({"loss": 1.5, "counts": [1.5, 4]}, 2, 2)
    assert accumulator.read() == LogSummary({}, 0, 0)


def test_finite_step_count_stops_at_the_first_non_finite_loss():
    accumulator = LogAccumulator()
    for loss in (1.0, math.nan, 1.0):
        accumulator.add({"loss": tf.constant(loss)})
    summary = accumulator.read()
    assert (summary.is_finite, summary.finite_step_count) == (False, 1)
