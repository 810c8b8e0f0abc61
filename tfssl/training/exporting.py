"""The formats of `JointModel.export`."""

import tempfile
from pathlib import Path

from tfssl import files
from tfssl.errors import UserError
from tfssl.serving import exporting, saved_model
from tfssl.serving.export_spec import ExportSpec

_FORMATS = ("tf_saved_model", "onnx", "litert")


def write_model(spec: ExportSpec, filepath: files.PathLike, format: str) -> Path:
    """Writes `spec` in one of Keras's formats, and returns the path. A failed export leaves an earlier one intact."""
    if format not in _FORMATS:
        raise UserError(f"`format` must be one of {', '.join(_FORMATS)}, but is {format!r}.")
    path = files.validate_output_path(filepath, parameter="filepath")
    if format == "tf_saved_model":
        _write_saved_model(spec, path)
    elif path.is_dir():
        raise UserError(f"`filepath` is the directory {path}, but the format {format} is a file. Choose another path.")
    else:
        exporting.write_export(spec, path, format)
    return path


def _write_saved_model(spec: ExportSpec, path: Path) -> None:
    if path.is_file():
        raise UserError(f"`filepath` is the file {path}, but a SavedModel is a directory. Choose another path.")
    if not path.exists():
        with files.atomic_write(path) as temporary_path:
            saved_model.write_saved_model(spec, temporary_path)
        return
    # As in Keras, the other files of an existing directory are kept.
    with tempfile.TemporaryDirectory(prefix=files.TEMPORARY_PREFIX, dir=path) as temporary_directory:
        saved_model.write_saved_model(spec, temporary_directory)
        for entry in list(Path(temporary_directory).iterdir()):
            with files.atomic_write(path / entry.name) as temporary_path:
                entry.rename(temporary_path)
