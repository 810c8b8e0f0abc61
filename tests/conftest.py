import gc

import tfssl  # noqa: F401  # isort: skip  (It must be imported first, to enable oneDNN.)
import pytest
import tensorflow as tf
from absl import flags

from tests import helpers  # noqa: F401  (It keeps the real `get_strategy`, before the fixture replaces it.)
from tfssl.engine import default_encoder
from tfssl.training import distribute

flags.FLAGS.mark_as_parsed()

# Two logical CPUs stand in for two GPUs.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True, scope="session")
def use_temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TFSSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def use_one_device_and_no_hub(monkeypatch):
    """A test opts out with `helpers.use_two_replicas`, or by patching `has_hub` again."""
    monkeypatch.setattr(distribute, "get_strategy", tf.distribute.get_strategy)
    monkeypatch.setattr(default_encoder, "has_hub", lambda: False)


@pytest.fixture(autouse=True)
def freeze_gc():
    """TensorFlow retains much of what it traces, and every later collection would traverse it all again."""
    yield
    gc.collect()
    gc.freeze()
