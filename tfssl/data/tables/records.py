"""Reads formats whose values are named and typed: Parquet, JSON, JSON Lines and CVAT's XML."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from tfssl.data.tables.base import Column, Table, read_text
from tfssl.errors import UserError


def read_parquet(path: Path) -> Table:
    """Reads a Parquet file."""
    import pandas as pd
    import pyarrow as pa

    try:
        with path.open("rb") as file:
            frame = pd.read_parquet(file, dtype_backend="pyarrow")
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from None
    return convert_frame(frame, path)


def convert_frame(frame: Any, path: Path) -> Table:
    """Converts a `pandas.DataFrame`. A named index becomes a column."""
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    columns = [
        _convert_column(path, str(name), series.astype(object).where(series.notna(), None).tolist())
        for name, series in frame.items()
    ]
    return Table(path, columns)


def read_json(path: Path) -> Table:
    """Reads JSON Lines or a JSON array of objects, including Label Studio's JSON and JSON-MIN exports."""
    import pandas as pd

    text = read_text(path).strip()
    try:
        # A series of dictionaries keeps each value's type, whereas a frame converts integers beside nulls to floats.
        records = pd.read_json(
            io.StringIO(text or "[]"),
            typ="series",
            lines=text.startswith("{"),
            dtype=False,
            precise_float=True,
        ).tolist()
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is neither JSON Lines nor a JSON array of objects: {error}") from None
    if not all(isinstance(record, dict) for record in records):
        raise UserError(f'{path} must contain one object for each example, such as {{"text": "...", "label": "..."}}.')
    return _convert_records(path, [_flatten_label_studio_task(record) for record in records])


def read_cvat_xml(path: Path) -> Table:
    """Reads the image tags of a "CVAT for images" export."""
    try:
        images = ElementTree.parse(path).getroot().findall("image[@name]")
    except (ElementTree.ParseError, OSError) as error:
        raise UserError(f"{path} is not readable XML: {error}") from None
    if not any(image.find("tag") is not None for image in images):
        raise UserError(f'{path} has no tagged images. Export tags in the format "CVAT for images", or use a table.')
    records = [
        {
            # A project's export has one directory of images for each subset.
            "file": "/".join(filter(None, (image.get("subset"), image.get("name")))),
            "label": sorted({tag.get("label", "") for tag in image.findall("tag")}),
            "split": image.get("subset"),
        }
        for image in images
    ]
    return _convert_records(path, records)


def _flatten_label_studio_task(task: dict[str, Any]) -> dict[str, Any]:
    """Returns a task's id, its data and the distinct choices of its annotations. Other records are unchanged."""
    if not (isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)):
        return task
    choices: dict[str, list[str]] = {}
    for annotation in task["annotations"]:
        if not isinstance(annotation, dict) or annotation.get("was_cancelled"):
            continue
        for result in annotation.get("result") or ():
            if result.get("type") == "choices":
                values = choices.setdefault(result.get("from_name", "label"), [])
                values += [choice for choice in result["value"]["choices"] if choice not in values]
    return {"id": task.get("id")} | task["data"] | choices


def _convert_records(path: Path, records: Sequence[Mapping[str, Any]]) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    return Table(path, [_convert_column(path, name, [record.get(name) for record in records]) for name in names])


def _convert_column(path: Path, name: str, values: Sequence[Any]) -> Column:
    try:
        return Column(name, [_format_value(value) for value in values])
    except TypeError, UnicodeDecodeError:
        error = f"The column {name!r} of {path} contains binary data. Save the images as files, and list their paths."
        return Column(name, [""] * len(values), error)


def _format_value(value: Any) -> str:
    """Returns a value as the text of a CSV cell. A list of one value is that value, and other lists are JSON."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list) and len(value) <= 1:
        return _format_value(value[0]) if value else ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return (value.decode() if isinstance(value, bytes) else str(value)).replace("\r\n", "\n").strip()
