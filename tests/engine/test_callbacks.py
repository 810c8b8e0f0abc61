import numpy as np
import tensorflow as tf

from tfssl.engine.callbacks import get_next_boundary, is_interval_boundary


class IntervalTest(tf.test.TestCase):
    def test_next_boundary_visits_exactly_the_boundaries(self):
        for total_steps, interval_count in np.random.default_rng(0).integers(1, 90, (50, 2)).tolist():
            expected = [
                step for step in range(1, total_steps + 1) if is_interval_boundary(step, total_steps, interval_count)
            ]
            actual = [get_next_boundary(step, total_steps, interval_count) for step in (0, *expected[:-1])]
            self.assertEqual(actual, expected)
            self.assertEqual((len(expected), expected[-1]), (min(total_steps, interval_count), total_steps))
