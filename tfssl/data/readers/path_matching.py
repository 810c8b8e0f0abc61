"""Finds the files that a table names, in time linear in the numbers of rows and files."""

import collections
import os
import re
import unicodedata
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from tfssl.data.readers import file_listing
from tfssl.errors import UserError

# Label Studio stores an uploaded file under a sanitised name with a random prefix.
_UPLOAD_PATTERN = re.compile(r"(?:^|/)upload/\d+/[0-9a-f]{8}-(?P<name>[^/]+)$")

type _Key = tuple[str, ...]  # A normalised file name, followed by its directories from the innermost outwards.


class _FileIndex:
    """The image and text files below a directory, by the trailing components of their paths."""

    def __init__(self, root: Path) -> None:
        self._files_by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._files_by_key: dict[_Key, set[Path]] = collections.defaultdict(set)
        image_suffixes = file_listing.get_image_suffixes()
        for relative_path in file_listing.walk_files(root):
            name = _normalize_path(os.path.basename(relative_path))
            stem, suffix = os.path.splitext(name)
            if suffix in image_suffixes or suffix == ".txt":
                aliases = {name, stem, _make_upload_alias(name)} if suffix != ".txt" else {name}
                for alias in aliases:
                    self._files_by_name[alias].append(os.path.abspath(os.path.join(root, relative_path)))

    def find_best_matches(self, key: _Key) -> tuple[set[Path], int]:
        """Returns the files that share the longest prefix of `key`, and the number of directories in that prefix."""
        for file in self._files_by_name.pop(key[0], ()):
            file_key = (key[0], *_make_key(file)[1:])
            resolved_path = Path(os.path.realpath(file))
            for length in range(1, len(file_key) + 1):
                self._files_by_key[file_key[:length]].add(resolved_path)
        for length in range(len(key), 0, -1):
            if key[:length] in self._files_by_key:
                return self._files_by_key[key[:length]], length - 1
        return set(), 0


def find_files(names: Sequence[str], table_path: Path, search_directories: Sequence[Path] = ()) -> list[Path]:
    """Resolves each name as a path from the table's directory, or else as the file whose path ends most like it.

    Args:
        names: Paths, URLs or Label Studio references. The search ignores case, the kind of slash and a missing
            image suffix.
        table_path: The table. The search starts below its directory.
        search_directories: Further directories to search, in order.

    Returns:
        One path for each name. It does not exist if the name matches no file.

    Raises:
        UserError: If a name matches two files equally well.
    """
    roots = [table_path.parent, *(directory for directory in search_directories if directory.is_dir())]
    indices: dict[Path, _FileIndex] = {}

    def search_roots(key: _Key) -> tuple[set[Path], int]:
        for root in roots:
            if root not in indices:
                indices[root] = _FileIndex(root)
            matches, depth = indices[root].find_best_matches(key)
            if matches:
                return matches, depth
        return set(), 0

    def find_file(name: str) -> Path:
        literal_path = table_path.parent / os.path.expanduser(name.replace("\\", "/") or "(empty cell)")
        if os.path.isfile(literal_path):
            return literal_path
        reference = _decode_reference(name)
        key = _make_key(reference)
        matches, depth = search_roots(key)
        if not matches and (upload := _UPLOAD_PATTERN.search(reference)):
            matches, depth = search_roots((_make_upload_alias(_normalize_path(upload["name"])),))
        if len(matches) > 1:
            first, second, *_ = sorted(matches)
            raise UserError(f"{table_path} names {name!r}, which could be {first} or {second}. Add its directory.")
        # If the named directory exists, a file of the same name in another directory is a different example.
        is_in_other_directory = len(key) > 1 and not depth and os.path.isdir(literal_path.parent)
        return next(iter(matches)) if matches and not is_in_other_directory else literal_path

    return [find_file(name) for name in names]


def _decode_reference(name: str) -> str:
    """Returns the path in a URL or in a Label Studio reference. Any other name only gets forward slashes."""
    if local_file := re.search(r"/data/local-files/?\?d=(.*)", name):
        name = urllib.parse.unquote(local_file[1])
    elif re.match(r"(https?|file)://|/data/upload/", name):
        name = urllib.parse.unquote(name.partition("?")[0])
    return name.replace("\\", "/")


def _make_key(path: str) -> _Key:
    components = _normalize_path(path).replace("\\", "/").split("/")
    return components[-1], *(component for component in reversed(components[:-1]) if component not in ("", "."))


def _make_upload_alias(name: str) -> str:
    """Returns the name as Label Studio sanitises it, with a slash that keeps it distinct from every file name."""
    return "/" + re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _normalize_path(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
