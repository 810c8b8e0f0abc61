"""Lists the image or text files below a directory, without system files and without tfssl's own outputs."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from PIL import Image

from tfssl.data import disk_cache, image_io
from tfssl.data.source import TableOptions, sort_naturally
from tfssl.errors import UserError

OUTPUT_MARKER = ".tfssl-output"  # A directory that contains a file of this name is never read as data.

# A directory that contains all names of one entry is a run, a comparison, an export or a Python environment.
_OUTPUT_SIGNATURES = (
    {OUTPUT_MARKER},
    {"run.json", "config.yaml"},
    {"comparison.json", "plan.json"},
    {"saved_model.pb"},
    {"pyvenv.cfg"},
)
_SYSTEM_PREFIXES = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_DOCUMENTATION_PATTERN = re.compile(
    r"(readme(\..*)?|licen[cs]e|copyright|requirements|classes|class_names|labels|labelmap)\.txt", re.IGNORECASE
)
_MAX_MINORITY_FRACTION = 0.25
_logger = logging.getLogger(__name__)


def list_input_files(root: Path, options: TableOptions, excluded: Sequence[Path] = ()) -> list[str]:
    """Returns the relative paths of either the images or the `.txt` files below `root`, in natural order.

    Raises:
        UserError: If there are no such files, or comparable numbers of both kinds.
    """
    image_suffixes = get_image_suffixes()
    image_names = []
    text_names = []
    for name in walk_files(root, excluded):
        suffix = os.path.splitext(name)[1].lower()
        if suffix == ".txt":
            text_names.append(name)
        elif suffix in image_suffixes or image_io.read_header(root / name):
            image_names.append(name)
    names = (image_names or text_names) if options.reader_version == 1 else _select_kind(root, image_names, text_names)
    if names:
        return sort_naturally(names)
    if _is_output_directory(os.listdir(root)):
        raise UserError(f"{root} is an output of tfssl, not data. Use the directory of the images or texts.")
    raise UserError(
        f"No images or .txt files in {root}. Use one directory for each class, or a flat directory if unlabelled."
    )


def walk_files(root: Path, excluded: Sequence[Path] = ()) -> list[str]:
    """Returns the relative paths of all regular files and broken links below `root`, following links."""

    def raise_listing_error(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Make it readable, or move it.")

    root_exclusions = {os.path.realpath(path) for path in (*root.parents, *excluded, disk_cache.get_cache_directory())}
    exclusions = {os.fspath(root): root_exclusions}
    relative_paths: list[str] = []
    for directory, subdirectories, names in os.walk(root, onerror=raise_listing_error, followlinks=True):
        skipped = exclusions.pop(directory) | {os.path.realpath(directory)}  # A link to an ancestor would loop.
        if _is_output_directory(names):
            subdirectories.clear()
            continue
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(_SYSTEM_PREFIXES) and os.path.realpath(os.path.join(directory, name)) not in skipped
        ]
        exclusions |= {os.path.join(directory, name): skipped for name in subdirectories}
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        for name in names:
            path = os.path.join(directory, name)
            if not name.startswith(_SYSTEM_PREFIXES) and (os.path.isfile(path) or not os.path.exists(path)):
                relative_paths.append(prefix + name)
    return relative_paths


def get_image_suffixes() -> set[str]:
    """Returns the lower-case suffixes of the supported image formats."""
    return {suffix for suffix, name in Image.registered_extensions().items() if name in image_io.FORMATS}


def _is_output_directory(file_names: Collection[str]) -> bool:
    return any(all(name in file_names for name in signature) for signature in _OUTPUT_SIGNATURES)


def _select_kind(root: Path, image_names: list[str], text_names: list[str]) -> list[str]:
    """Returns the kind that clearly predominates. Documentation and an image's annotation file are not texts."""
    text_names = [name for name in text_names if not _DOCUMENTATION_PATTERN.fullmatch(os.path.basename(name))]
    if not image_names or not text_names:
        return image_names or text_names
    image_stems = {Path(name).stem for name in image_names}
    other_text_names = [name for name in text_names if Path(name).stem not in image_stems]
    if not other_text_names:
        return image_names
    if len(other_text_names) <= _MAX_MINORITY_FRACTION * len(image_names):
        _logger.warning(
            "Reading %s as images. Ignored %d .txt files, such as %s.", root, len(other_text_names), other_text_names[0]
        )
        return image_names
    if len(image_names) <= _MAX_MINORITY_FRACTION * len(text_names):
        _logger.warning("Reading %s as texts. Ignored %d images, such as %s.", root, len(image_names), image_names[0])
        return text_names
    raise UserError(
        f"{root} contains {len(image_names)} images, such as {image_names[0]}, and {len(other_text_names)} .txt files, "
        f"such as {other_text_names[0]}. Move one kind out, or list the files to read in a table."
    )
