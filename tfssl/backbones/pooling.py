"""Max pooling that records the position of each maximum, and the corresponding unpooling.

A switch is the row-major index of the maximum in its window. Ties resolve to the first index. The input is not padded,
and rows and columns that no window covers unpool to zeros.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

type Pair = tuple[int, int]

# Without XLA fusion these functions take several times as long, and TensorFlow's argmax pooling has no XLA kernel.
_compile_with_xla = tf.function(jit_compile=True, autograph=False)
_INVALID_SWITCH = 255


class Windows(NamedTuple):
    """The size and the stride of pooling windows, each as `(vertical, horizontal)`."""

    size: Pair
    stride: Pair


_DEFAULT_WINDOWS = Windows((2, 2), (2, 2))


def max_pool(x: tf.Tensor, windows: Windows = _DEFAULT_WINDOWS) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the window maxima of `x`, of shape `[batch_size, height, width, channels]`, and their uint8 switches."""

    @tf.custom_gradient
    def pool_with_gradient(x: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable[..., tf.Tensor]]:
        values, switches = _find_maxima(x, windows)
        shape = tuple(x.shape[1:3])
        return (values, switches), lambda upstream, _: _scatter_to_switches(upstream, switches, windows, shape)

    return pool_with_gradient(x)


def max_unpool(
    values: tf.Tensor, switches: tf.Tensor | None, shape: Pair, windows: Windows = _DEFAULT_WINDOWS
) -> tf.Tensor:
    """Writes each value at its switch. Values from overlapping windows that share a position are averaged.

    Args:
        values: Pooled values of shape `[batch_size, rows, columns, channels]`.
        switches: Switches of the same shape. If `None`, each value goes to the centre of its window, which is the
            bottom right of a 2x2 window.
        shape: The height and the width of the result.
        windows: The pooling windows.

    Returns:
        A tensor of shape `[batch_size, *shape, channels]`.
    """
    shape = (shape[0], shape[1])
    if switches is None:
        height, width = windows.size
        switches = tf.constant(height // 2 * width + width // 2, tf.uint8, [1, *values.shape[1:]])

    @tf.custom_gradient
    def unpool_with_gradient(values: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
        outputs = _scatter_to_switches(values, switches, windows, shape)
        return outputs, lambda upstream: _gather_at_switches(upstream, switches, windows)

    sums = unpool_with_gradient(values)
    windows_overlap = np.greater(windows.size, windows.stride).any()
    if not windows_overlap:
        return sums
    counts = _scatter_to_switches(tf.ones_like(values), switches, windows, shape)
    return sums / tf.maximum(counts, 1)


def _slice_window_positions(x: tf.Tensor, windows: Windows) -> list[tf.Tensor]:
    """Returns, for each position in a window, the values of all windows at that position."""
    height, width = windows.size
    row_stride, column_stride = windows.stride
    row_span = x.shape[1] - height + 1
    column_span = x.shape[2] - width + 1
    return [
        x[:, row : row + row_span : row_stride, column : column + column_span : column_stride]
        for row, column in np.ndindex(height, width)
    ]


@_compile_with_xla
def _find_maxima(x: tf.Tensor, windows: Windows) -> tuple[tf.Tensor, tf.Tensor]:
    maxima, *other_slices = _slice_window_positions(x, windows)
    switches = tf.zeros_like(maxima, tf.uint8)
    for position, candidates in enumerate(other_slices, 1):
        switches = tf.where(candidates > maxima, np.uint8(position), switches)
        maxima = tf.maximum(candidates, maxima)
    return maxima, switches


@_compile_with_xla
def _gather_at_switches(x: tf.Tensor, switches: tf.Tensor, windows: Windows) -> tf.Tensor:
    values, *other_slices = _slice_window_positions(x, windows)
    for position, candidates in enumerate(other_slices, 1):
        values = tf.where(switches == position, candidates, values)
    return values


@_compile_with_xla
def _scatter_to_switches(values: tf.Tensor, switches: tf.Tensor, windows: Windows, shape: Pair) -> tf.Tensor:
    """Sums one interleaved map for each stride-sized tile of a window. Windows that do not overlap have one tile."""
    height, width = windows.size
    row_stride, column_stride = windows.stride
    _, row_count, column_count, channels = values.shape
    maps = []
    for top, left in itertools.product(range(0, height, row_stride), range(0, width, column_stride)):
        rows = top + np.arange(row_stride)[:, None, None, None]
        columns = left + np.arange(column_stride)[:, None]
        is_in_window = (rows < height) & (columns < width)
        positions = np.where(is_in_window, rows * width + columns, _INVALID_SWITCH).astype(np.uint8)
        tiles = tf.where(switches[:, :, None, :, None] == positions, values[:, :, None, :, None], 0)
        tiles = tf.reshape(tiles, [-1, row_count * row_stride, column_count * column_stride, channels])
        tiles = tiles[:, : shape[0] - top, : shape[1] - left]
        bottom = shape[0] - top - tiles.shape[1]
        right = shape[1] - left - tiles.shape[2]
        maps.append(tf.pad(tiles, [[0, 0], [top, bottom], [left, right], [0, 0]]))
    return tf.add_n(maps)
