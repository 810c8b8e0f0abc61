"""Reads the metadata of a JPEG or PNG file in TensorFlow operations. Corrupt metadata is treated as absent."""

from typing import NamedTuple

import tensorflow as tf

from tfssl.data import exif
from tfssl.serving.byte_strings import decode_bytes, has_prefix, read_integers, remove_bytes

_JPEG_START_OF_SCAN = 0xFFDA
_MAX_SEGMENT_COUNT = 20_000  # It bounds the time that a corrupt file takes.


class ImageMetadata(NamedTuple):
    """Scalar tensors that describe a file.

    Attributes:
        orientation: The EXIF orientation, from 1 (upright) to 8.
        icc_profile: The bytes of the ICC profile, or an empty string.
        has_transparency_chunk: Whether a PNG file has a colour key or a palette with alpha.
    """

    orientation: tf.Tensor
    icc_profile: tf.Tensor
    has_transparency_chunk: tf.Tensor


def read_metadata(encoded: tf.Tensor, is_png: tf.Tensor) -> ImageMetadata:
    """Returns the metadata of a scalar string that contains a PNG file if `is_png`, and otherwise a JPEG file."""
    segments = _split_segments(encoded, is_png)

    def find_segments(prefix: bytes, header_length: int = 0) -> tf.Tensor:
        matches = tf.gather_nd(segments, tf.where(has_prefix(segments, prefix)))
        return remove_bytes(matches, len(prefix) + header_length)

    exif_data = tf.strings.reduce_join(tf.concat([find_segments(exif.PREFIX), find_segments(b"eXIf")], 0))
    exif_data = tf.where(has_prefix(exif_data, exif.PREFIX), remove_bytes(exif_data, len(exif.PREFIX)), exif_data)
    png_profiles = find_segments(b"iCCP")
    # Each JPEG segment of a profile starts with its sequence number and the number of segments.
    jpeg_profile = tf.strings.reduce_join(find_segments(b"ICC_PROFILE\0", header_length=2))
    profile = tf.cond(tf.size(png_profiles) > 0, lambda: _decompress_png_profile(png_profiles[0]), lambda: jpeg_profile)
    return ImageMetadata(_read_orientation(exif_data), profile, tf.reduce_any(has_prefix(segments, b"tRNS")))


def _split_segments(encoded: tf.Tensor, is_png: tf.Tensor) -> tf.Tensor:
    """Returns the chunks of a PNG file (type and data), or the data of a JPEG file's segments before its pixels."""
    data = decode_bytes(encoded)
    file_size = tf.size(data, tf.int64) - 1

    def read_segment(offset: tf.Tensor, bounds: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # A PNG chunk starts with a 32-bit length, and a JPEG segment with a 16-bit marker and a 16-bit length.
        header = read_integers(data, offset, 4)
        marker = header // 2**16
        length = tf.where(is_png, header + 4, tf.maximum(header % 2**16, 2) - 2)
        next_jpeg_offset = tf.where(marker == _JPEG_START_OF_SCAN, file_size, offset + 4 + length)
        # Fill bytes and junk between JPEG segments are skipped one at a time, as decoders do.
        is_segment = is_png | ((marker > 0xFF00) & (marker < 0xFFFF))
        next_offset = tf.where(is_segment, tf.where(is_png, offset + 8 + length, next_jpeg_offset), offset + 1)
        new_bounds = tf.stack([offset + 4, length])[None][: tf.cast(is_segment, tf.int32)]
        return next_offset, tf.concat([bounds, new_bounds], 0)

    _, bounds = tf.while_loop(
        lambda offset, _: offset + 4 < file_size,
        read_segment,
        (tf.cast(tf.where(is_png, 8, 2), tf.int64), tf.zeros([1, 2], tf.int64)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 2])),
        maximum_iterations=_MAX_SEGMENT_COUNT,
    )
    starts, lengths = tf.unstack(bounds, axis=1)
    return tf.strings.substr(encoded, starts, lengths)


def _decompress_png_profile(chunk: tf.Tensor) -> tf.Tensor:
    """The chunk contains a zero-terminated name, the compression method, and the profile as a zlib stream."""
    name_length = tf.cast(tf.where(decode_bytes(chunk) == 0)[0, 0], tf.int32)
    # A data set is the only way to recover from an operation's error, here a corrupt stream, inside a graph.
    profiles = tf.data.Dataset.from_tensors(remove_bytes(chunk, name_length + 2))
    profiles = profiles.map(_decompress_zlib).ignore_errors()
    return profiles.concatenate(tf.data.Dataset.from_tensors(b"")).take(1).get_single_element()


@tf.autograph.experimental.do_not_convert
def _decompress_zlib(content: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_compressed(content, "ZLIB")


def _read_orientation(exif_data: tf.Tensor) -> tf.Tensor:
    """Implements `exif.parse_orientation`."""
    data = decode_bytes(exif_data)
    little_endian = has_prefix(exif_data, b"II")
    directory = read_integers(data, 4, 4, little_endian)
    entries = directory + 2 + exif.ENTRY_SIZE * tf.range(read_integers(data, directory, 2, little_endian))
    tags, types, short_values = tf.unstack(read_integers(data, entries[:, None] + [0, 2, 8], 2, little_endian), axis=1)
    is_short = tf.reduce_any(types[:, None] == exif.SHORT_TYPES, 1)
    is_long = tf.reduce_any(types[:, None] == exif.LONG_TYPES, 1)
    values = tf.where(is_short, short_values, read_integers(data, entries + 8, 4, little_endian))
    is_tiff = read_integers(data, 2, 2, little_endian) == exif.TIFF_MAGIC_NUMBER
    indices = tf.where(is_tiff & (tags == exif.ORIENTATION_TAG) & (is_short | is_long))
    value = tf.concat([tf.gather_nd(values, indices), [1]], 0)[0]
    return tf.where((value >= 1) & (value <= 8), value, 1)
