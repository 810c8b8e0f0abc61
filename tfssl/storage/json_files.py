"""The versioned JSON files of runs and comparisons."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfssl import files
from tfssl.errors import UserError

FORMAT = 2


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically. The undecodable bytes of a file name are escaped."""
    with files.atomic_write(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "backslashreplace")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Writes `content` atomically."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_versioned_json(path: Path) -> dict[str, Any]:
    """Reads an object with the key `format`.

    Raises:
        UserError: If the file is corrupt, or a later release wrote it.
    """
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is corrupt ({error}). Restore it from a backup.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path} is corrupt: it has no format number. Restore it from a backup.")
    if content["format"] > FORMAT:
        raise UserError(f"{path} has format {content['format']}, from a later tfssl. Upgrade tfssl to open it.")
    return content
