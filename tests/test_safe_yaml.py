import tensorflow as tf
import yaml
from absl.testing import parameterized

from tfssl import safe_yaml


class SafeYamlTest(tf.test.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ("!!python/object/apply:os.getcwd []", "constructor"),
        ("[" * 5000, "nested deeper"),
        ("a: &a [*a]", "aliases"),
        ("\n".join(f"k{i}: &k{i} [{f'*k{i - 1},' * 9 if i else 1}]" for i in range(12)), "aliases"),
        ("data: 2024-13-45", "invalid number or date"),
    )
    def test_invalid_document_raises_a_yaml_error(self, text, message):
        with self.assertRaisesRegex(yaml.YAMLError, message):
            safe_yaml.load(text)
