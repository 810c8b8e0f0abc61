"""The child process of `timing.BenchmarkProcess`: python FILE FUNCTION JSON_ARGUMENTS

FUNCTION returns a `Benchmark`. The process replies once after the warm-up, and then once for each integer that it reads
from standard input.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image


class Benchmark(NamedTuple):
    """A measurement that can be repeated.

    Attributes:
        measure: Takes a repetition count and returns the seconds for one repetition, or another JSON value.
        needs_warmup: Whether to call `measure(1)` before the first reply.
    """

    measure: Callable[[int], Any]
    needs_warmup: bool = True


def serve_requests(functions):
    """Creates the benchmark that the command line names, and runs it for each line of standard input."""
    benchmark = functions[sys.argv[1]](**json.loads(sys.argv[2]))
    _send_reply(benchmark.measure(1) if benchmark.needs_warmup else None)
    for line in sys.stdin:
        _send_reply(benchmark.measure(int(line)))


def _send_reply(result):
    peak_kilobytes = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print("\nreply", json.dumps([result, peak_kilobytes / 1e6]), flush=True)


def create_call_benchmark(function, clock=time.perf_counter, needs_warmup=True):
    """Returns a benchmark of the mean time of one call of `function`."""

    def time_calls(call_count):
        start = clock()
        for _ in range(call_count):
            function()
        return (clock() - start) / call_count

    return Benchmark(time_calls, needs_warmup)


def create_fit_benchmark(model, batches):
    """Returns a benchmark of one step of Keras's `fit`, including the input pipeline and excluding the first call."""
    import keras

    def time_steps(step_count):
        end_times = {}

        def record_end_time(batch, logs):
            float(logs["loss"])  # Waits for the step to finish.
            end_times[batch] = time.perf_counter()

        callback = keras.callbacks.LambdaCallback(on_train_batch_end=record_end_time)
        model.fit(batches, steps_per_epoch=step_count + model.steps_per_execution, callbacks=[callback], verbose=0)
        first, last = min(end_times), max(end_times)
        return (end_times[last] - end_times[first]) / (last - first)

    return Benchmark(time_steps)


def load_examples(path, example_count=2000, image_size=32, class_count=1000):
    """Returns the first training images of the first `class_count` classes, resized, and their labels."""
    with np.load(path) as arrays:
        indices = np.flatnonzero(arrays["y_train"] < class_count)[:example_count]
        images = arrays["x_train"][indices]
        labels = arrays["y_train"][indices]
    return np.stack([Image.fromarray(image).resize((image_size, image_size)) for image in images]), labels
