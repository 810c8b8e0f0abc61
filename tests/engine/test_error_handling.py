import errno

import tensorflow as tf
from absl.testing import parameterized

from tests import helpers
from tfssl.engine import error_handling

OUT_OF_MEMORY = tf.errors.ResourceExhaustedError(None, None, "OOM")


class ErrorHandlingTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        (OSError(errno.ENOSPC, "No space left on device"), r"disk is full.* Then repeat the command\.$"),
        (tf.errors.ResourceExhaustedError(None, None, "a; No space left on device"), "disk is full"),
        (PermissionError(errno.EROFS, "Read-only"), "read-only"),
        (MemoryError(), "Out of memory. Use fewer or smaller examples"),
    )
    def test_system_error_names_its_remedy(self, error, message):
        with self.assertRaisesUserError(message), error_handling.translate_system_errors():
            raise error

    def test_memory_error_in_a_step_suggests_accumulation(self):
        with self.assertRaisesUserError("accumulate=2"), error_handling.translate_step_memory_errors():
            raise OUT_OF_MEMORY
