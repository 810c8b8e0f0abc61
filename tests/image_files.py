"""Builds image files, including kinds that Pillow cannot write, and ICC profiles."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from tests import helpers

ORIENTATION_TAG = 0x0112
# The XYZ coordinates of the primaries under D50, and the parameters of the sRGB tone curve.
DISPLAY_P3_COLORANTS = ((0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407))
SRGB_CURVE_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def make_smooth_image(width=300, height=200):
    """Returns an image that lossy formats preserve, and that differs under every rotation and flip."""
    return Image.fromarray(helpers.make_noise(3, 4, 3)).resize((width, height), Image.Resampling.BILINEAR)


def encode_image(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def encode_png(samples, bit_depth=16, **chunks):
    """Returns a PNG file of `[height, width, channels]` samples, with extra chunks before the pixels."""
    height, width, channel_count = samples.shape
    header = struct.pack(">IIBBBBB", width, height, bit_depth, {1: 0, 2: 4, 3: 2, 4: 6}[channel_count], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(f">u{bit_depth // 8}").tobytes() for row in samples)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(encode_png_chunk(name, data) for name, data in chunks.items())


def encode_png_chunk(name, data):
    return struct.pack(">I", len(data)) + name.encode() + data + struct.pack(">I", zlib.crc32(name.encode() + data))


def encode_tiff_directory(entries, byte_order="<"):
    """Returns a TIFF structure of (tag, type, count, value) entries. A value is 4 bytes or one integer."""
    content = (b"II" if byte_order == "<" else b"MM") + struct.pack(f"{byte_order}HIH", 42, 8, len(entries))
    for tag, field_type, count, value in entries:
        if isinstance(value, int):
            value = struct.pack(byte_order + ("Hxx" if field_type == 3 else "I"), value)
        content += struct.pack(f"{byte_order}HHI", tag, field_type, count) + value
    return content + bytes(4)


def encode_rgb_tiff(samples, byte_order, compressed):
    """Returns a TIFF file of 16-bit `[height, width, 3]` samples."""
    strip = samples.astype(f"{byte_order}u2").tobytes()
    strip = zlib.compress(strip) if compressed else strip
    strip_offset = 8 + 2 + 8 * 12 + 4
    values = {256: samples.shape[1], 257: samples.shape[0], 258: 16, 259: 8 if compressed else 1, 262: 2}
    values |= {273: strip_offset, 277: 3, 279: len(strip)}
    return encode_tiff_directory([(tag, 3, 1, value) for tag, value in values.items()], byte_order) + strip


def encode_exif(orientation, byte_order="<", field_type=3, other_entries=()):
    entries = [(ORIENTATION_TAG, field_type, 1, orientation), *other_entries]
    return b"Exif\0\0" + encode_tiff_directory(entries, byte_order)


def encode_parametric_curve(function_type, *parameters):
    return b"para" + struct.pack(">IHH", 0, function_type, 0) + _encode_fixed_point(parameters)


def encode_sampled_curve(samples):
    return b"curv" + struct.pack(">II", 0, len(samples)) + np.array(samples, ">u2").tobytes()


def make_profile(curve=None, is_grey=False):
    """Returns a grey profile, or one with the primaries of Display P3. The default curve is that of sRGB."""
    curve = curve or encode_parametric_curve(3, *SRGB_CURVE_PARAMETERS)
    white_point = _encode_fixed_point((0.9642, 1, 0.8249))
    tags = {"wtpt": b"XYZ \0\0\0\0" + white_point}
    if is_grey:
        tags["kTRC"] = curve
    else:
        for channel, colorant in zip("rgb", DISPLAY_P3_COLORANTS, strict=True):
            tags |= {f"{channel}XYZ": b"XYZ \0\0\0\0" + _encode_fixed_point(colorant), f"{channel}TRC": curve}
    data_offset = 132 + 12 * len(tags)
    table = struct.pack(">I", len(tags))
    data = b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name.encode(), data_offset + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    color_space = b"GRAY" if is_grey else b"RGB "
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x12s48x",
        data_offset + len(data),
        4 << 24,
        b"mntr",
        color_space,
        b"XYZ ",
        b"acsp",
        white_point,
    )
    return header + table + data


def _encode_fixed_point(values):
    return np.round(np.array(values) * 2**16).astype(">i4").tobytes()
