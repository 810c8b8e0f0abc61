"""The layout of a comparison directory, which holds one run directory for each model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfssl import files
from tfssl.errors import UserError
from tfssl.storage import json_files


class ComparisonDirectory:
    """Reads and writes the files of a comparison."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.report_path = path / "report.html"
        self._plan_path = path / "plan.json"
        self._result_path = path / "comparison.json"

    def read_plan(self) -> dict[str, Any] | None:
        """Returns the plan that the comparison was started with, or `None` if the directory is unused.

        Raises:
            UserError: If the directory holds anything but a comparison, or cannot be written.
        """
        if self._plan_path.exists():
            return json_files.read_versioned_json(self._plan_path)
        files.validate_output_path(self.path)
        entries = self.path.iterdir() if self.path.is_dir() else ()
        if self.path.is_file() or any(not entry.name.startswith(files.TEMPORARY_PREFIX) for entry in entries):
            raise UserError(
                f"`output` is {self.path}, which is in use and is not a comparison. Choose a new directory."
            )
        return None

    def write_plan(self, plan: Mapping[str, Any]) -> None:
        """Writes plan.json, which marks the directory as a comparison."""
        json_files.write_json(self._plan_path, {"format": json_files.FORMAT, **plan})

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Writes comparison.json."""
        json_files.write_json(self._result_path, result)
