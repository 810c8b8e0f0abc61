"""Settings that TensorFlow reads once, when it is imported."""

import os
import platform
import sys
import warnings
from pathlib import Path


def configure_tensorflow() -> None:
    """Selects the Keras backend and enables oneDNN, or warns if TensorFlow was imported without it."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("NO_GCE_CHECK", "true")  # Prevents probing for a cloud metadata server.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Otherwise TensorFlow takes all GPU memory.
    if "TF_ENABLE_ONEDNN_OPTS" in os.environ or platform.machine() not in ("x86_64", "AMD64"):
        return
    if "tensorflow" not in sys.modules:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # TensorFlow disables it on AMD CPUs by default.
    elif not _is_onednn_enabled() and not sys.modules["tensorflow"].config.list_physical_devices("GPU"):
        warnings.warn(
            "TensorFlow was imported before tfssl and has left its fast CPU kernels (oneDNN) off. "
            "To train faster, import tfssl first or set TF_ENABLE_ONEDNN_OPTS=1.",
            stacklevel=3,
        )


def is_cli_process() -> bool:
    """Returns whether this process is `tfssl ...` or `python -m tfssl ...`."""
    if sys.argv[0] == "-m":
        return sys.orig_argv[-len(sys.argv)] == "tfssl"
    return Path(sys.argv[0]).stem == "tfssl"


def _is_onednn_enabled() -> bool:
    from tensorflow.python.util import _pywrap_util_port  # TensorFlow has no public API for this.

    return _pywrap_util_port.IsMklEnabled()
