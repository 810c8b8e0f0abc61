"""The devices that training runs on, and the precision that they support."""

import functools
from pathlib import Path
from typing import Literal

import keras
import tensorflow as tf

from tfssl.backbones import graph_utils

Precision = Literal["float32", "mixed_float16", "mixed_bfloat16"]
_CPU_INFO_PATH = Path("/proc/cpuinfo")


def has_gpu() -> bool:
    """Returns whether TensorFlow sees a GPU."""
    return bool(tf.config.get_visible_devices("GPU"))


def get_default_precision() -> Precision:
    """Returns mixed precision if every GPU has tensor cores, with bfloat16 if every GPU supports it."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    lowest_capability = min((detail.get("compute_capability", (0, 0)) for detail in details), default=(0, 0))
    if lowest_capability >= (8, 0):
        return "mixed_bfloat16"
    if lowest_capability >= (7, 0):
        return "mixed_float16"
    return "float32"


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Returns whether this is a Linux machine whose CPU has bfloat16 instructions."""
    return _CPU_INFO_PATH.exists() and "avx512_bf16" in _CPU_INFO_PATH.read_text()


def get_supported_precision(precision: Precision) -> Precision:
    """Returns `precision`, or float32 if this machine could only emulate its bfloat16, which is slow."""
    if precision == "mixed_bfloat16" and not has_gpu() and not cpu_has_bfloat16():
        return "float32"
    return precision


def set_precision(model: keras.Model, policy: str) -> None:
    """Sets the dtype policy of a built model in place. Variables are float32 under every `Precision`."""
    for layer in graph_utils.iter_leaf_layers(model):
        for sublayer in layer._flatten_layers():  # A transformer block, for example, contains further layers.
            sublayer.dtype_policy = policy


def convert_to_float32(model: keras.Model) -> keras.Model:
    """Returns `model` if it computes in float32, and otherwise a clone that does."""
    if all(layer.compute_dtype == "float32" for layer in graph_utils.iter_leaf_layers(model)):
        return model
    clone = graph_utils.clone_with_weights(model)
    set_precision(clone, "float32")
    return clone
