"""Converts system errors and termination signals into exceptions that tell the user what to do."""

import contextlib
import errno
import signal
import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfssl.errors import UserError
from tfssl.training import distribute

RESUME_ADVICE = "Then repeat the command with the same `output`, and the run resumes from its last checkpoint."
_DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DISK_FULL_MESSAGES = ("No space left", "quota exceeded", "File too large")  # TensorFlow and HDF5 set no errno.
_WORKER_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class TrainingInterrupted(KeyboardInterrupt):
    """Training received SIGINT or SIGTERM, and has saved a checkpoint."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("interrupted, and saved")
        self.signal_number = signal_number


@contextlib.contextmanager
def translate_system_errors(advice: str = "Then repeat the command.") -> Iterator[None]:
    """Converts a full disk, a denied permission and exhausted memory into a `UserError` that ends with `advice`."""
    try:
        yield
    except (OSError, MemoryError, RuntimeError, tf.errors.OpError) as error:
        code = getattr(error, "errno", None)
        message = str(getattr(error, "message", error))
        path = getattr(error, "filename", None) or "the output"
        if code in _DISK_FULL_CODES or any(text in message for text in _DISK_FULL_MESSAGES):
            raise UserError(f"The disk is full, so {path} could not be written. Free some space. {advice}") from error
        if code in (errno.EACCES, errno.EROFS) or isinstance(error, tf.errors.PermissionDeniedError):
            raise UserError(f"Permission denied for {path}, or it is read-only. Correct that. {advice}") from error
        if isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
            raise UserError("Out of memory. Use fewer or smaller examples, or a machine with more memory.") from error
        if distribute.get_worker_count() > 1 and isinstance(error, _WORKER_ERRORS):
            raise UserError("Another worker has stopped. Restart all workers, and the run resumes.") from error
        raise


@contextlib.contextmanager
def translate_step_memory_errors() -> Iterator[None]:
    """Converts exhausted memory inside a training step into a `UserError` that names the remedies for that."""
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        if any(text in str(error) for text in _DISK_FULL_MESSAGES):
            raise
        raise UserError(
            "Out of memory. Set `accumulate=2` or higher, which splits each batch and may change in the middle of a "
            "run, or start a new run with a smaller `batch_size` or `image_size`."
        ) from error


@contextlib.contextmanager
def defer_signals(received_signals: list[int]) -> Iterator[None]:
    """Appends the first SIGINT or SIGTERM to `received_signals` instead of acting on it. A second one acts at once.

    Raises:
        TrainingInterrupted: At the end of the block, if a signal was received.
    """
    previous_handlers: dict[int, Any] = {}

    def record_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        signal.signal(signal_number, previous_handlers[signal_number])

    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            previous_handlers[int(signal_number)] = signal.signal(signal_number, record_signal)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received_signals:
        raise TrainingInterrupted(received_signals[0])
