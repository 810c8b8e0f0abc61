"""Reads the orientation from EXIF data, whatever is wrong with its other tags.

Pillow's parser stops at the first corrupt tag, and `ImageOps.exif_transpose` fails on a tag of the wrong type.
"""

import struct

PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 0x0112
TIFF_MAGIC_NUMBER = 42
SHORT_TYPES = (3, 8)
LONG_TYPES = (4, 9)
ENTRY_SIZE = 12  # An entry consists of a 16-bit tag, a 16-bit type, a 32-bit count and a value of up to 32 bits.


def parse_orientation(exif: bytes) -> int:
    """Returns the orientation in the first directory of the EXIF data's TIFF structure: 1 (upright or absent) to 8."""
    tiff = exif.removeprefix(PREFIX).removeprefix(PREFIX)  # Pillow prepends it even to a PNG chunk that has one.
    byte_order = "<" if tiff.startswith(b"II") else ">"
    try:
        magic_number, directory = struct.unpack_from(f"{byte_order}HI", tiff, 2)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", tiff, directory)
        for offset in range(directory + 2, directory + 2 + ENTRY_SIZE * entry_count, ENTRY_SIZE):
            tag, field_type = struct.unpack_from(f"{byte_order}HH", tiff, offset)
            if magic_number == TIFF_MAGIC_NUMBER and tag == ORIENTATION_TAG and field_type in SHORT_TYPES + LONG_TYPES:
                (value,) = struct.unpack_from(
                    byte_order + ("H" if field_type in SHORT_TYPES else "I"), tiff, offset + 8
                )
                return value if 1 <= value <= 8 else 1
    except struct.error:
        return 1
    return 1
