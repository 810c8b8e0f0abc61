import numpy as np
import tensorflow as tf

from tests import helpers
from tfssl.storage import checkpoints


def make_variables(**values):
    return {name: tf.Variable(value) for name, value in values.items()}


class CheckpointsTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.directory = self.create_temp_directory()

    def restore_values(self, *names):
        variables = make_variables(**dict.fromkeys(names, 0.0))
        checkpoints.restore_checkpoint(self.directory, variables)
        return {name: float(variable) for name, variable in variables.items()}

    def test_variables_are_restored_by_name_in_any_order(self):
        checkpoints.save_checkpoint(self.directory, 1, make_variables(a=1.0, b=2.0))
        self.assertEqual(self.restore_values("b", "a"), {"a": 1, "b": 2})

    def test_format_1_is_restored_by_position(self):
        np.savez(self.directory / "1.npz", np.float32(1), np.float32(2))
        self.assertEqual(self.restore_values("b", "a"), {"b": 1, "a": 2})

    def test_checkpoint_of_another_network_is_rejected(self):
        checkpoints.save_checkpoint(self.directory, 1, make_variables(a=1.0, b=2.0))
        with self.assertRaisesUserError("another network .* differ in b"):
            self.restore_values("a", "c")

    def test_corrupt_checkpoint_falls_back_on_the_previous_one(self):
        for step in (8, 9, 10):
            checkpoints.save_checkpoint(self.directory, step, make_variables(a=float(step)))
        self.assertCountEqual([path.name for path in self.directory.iterdir()], ["9.npz", "10.npz"])
        (self.directory / "10.npz").write_bytes(b"PK")
        self.assertEqual(self.restore_values("a"), {"a": 9})
