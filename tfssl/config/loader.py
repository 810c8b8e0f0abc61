"""Reads and validates what the user specified: a config file, and overrides on top of it."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml

from tfssl import files, safe_yaml
from tfssl.config import migrations, sources
from tfssl.config.schema import RunConfig, RunSettings
from tfssl.errors import UserError, get_registered
from tfssl.methods import METHODS, StageConfig
from tfssl.methods.frozen import HEAD_METHODS
from tfssl.settings import expand_dotted_keys, merge_settings, translate_validation_errors

# The keys of a stage that may also stand at the top level, where they apply to all stages.
SHARED_STAGE_KEYS = StageConfig.model_fields.keys() - {"share", "start", "teachers"}
# Overriding one of these keys discards the file's value of the key that depends on it.
_DEPENDENT_KEYS = {"steps": "minutes", "minutes": "steps", "method": "stages", "backbone": "backbone_options"}


@dataclasses.dataclass(frozen=True)
class UserConfig:
    """The settings that the user specified, before the defaults that depend on the data are filled in.

    Attributes:
        layers: Nested settings in increasing precedence: those of the file, then the overrides.
        settings: The validated settings that apply to the whole run.
        in_memory: The data sources that were passed as Python objects, by key.
    """

    layers: tuple[dict[str, Any], ...]
    settings: RunSettings
    in_memory: Mapping[str, Any]

    @property
    def explicit_settings(self) -> dict[str, Any]:
        """The layers merged into one."""
        merged: dict[str, Any] = {}
        for layer in self.layers:
            merged = merge_settings(merged, layer)
        return merged

    @property
    def has_explicit_objectives(self) -> bool:
        """Whether the user chose what to train, so that no default method applies."""
        return any(key in self.explicit_settings for key in ("method", "objectives", "stages", "top"))

    @property
    def allows_head_method(self) -> bool:
        """Whether a pretrained encoder gets a fitted head: the user named such a method, or nothing about steps."""
        if "method" in self.explicit_settings:
            return self.settings.method in HEAD_METHODS
        stage_keys = self.explicit_settings.keys() & {"stages", *SHARED_STAGE_KEYS}
        return stage_keys <= {"frozen"} and self.explicit_settings.get("frozen", True)

    def with_settings(self, **settings: Any) -> Self:
        """Returns a copy in which these fields of `RunSettings` are overridden."""
        updated = self.settings.model_copy(update=settings)
        return dataclasses.replace(self, layers=(*self.layers, settings), settings=updated)


def load_user_config(path: files.PathLike | None, overrides: Mapping[str, Any]) -> UserConfig:
    """Merges a config file with the arguments of `train`, and validates the settings of the whole run.

    Args:
        path: A YAML file, or `None`.
        overrides: Settings that take precedence over the file. Keys may be dotted, and sources may be Python objects.

    Raises:
        UserError: If the file cannot be read, or a key or value is invalid.
    """
    in_memory = {
        key: value
        for key, value in overrides.items()
        if key in sources.SOURCE_KEYS and not isinstance(value, str | os.PathLike | None)
    }
    overrides = expand_dotted_keys({**overrides, **dict.fromkeys(in_memory, sources.IN_MEMORY)})
    file_settings = read_config_file(files.expand_path(path)) if path else {}
    for key, dependent_key in _DEPENDENT_KEYS.items():
        if key in overrides and overrides[key] != file_settings.get(key):
            file_settings.pop(dependent_key, None)
    settings = _validate_run_settings(merge_settings(file_settings, overrides))
    return UserConfig((file_settings, overrides), settings, in_memory)


def read_config_file(path: Path) -> dict[str, Any]:
    """Returns the nested settings of a YAML file, in the current format."""
    try:
        settings = safe_yaml.load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the config {path}: {error}") from error
    if not isinstance(settings, dict):
        raise UserError(f"The config {path} must consist of lines such as 'method: uda'.")
    return migrations.upgrade_settings(settings)


def _validate_run_settings(explicit_settings: Mapping[str, Any]) -> RunSettings:
    valid_keys = dict.fromkeys([*RunConfig.model_fields, *sorted(SHARED_STAGE_KEYS)])
    for key in explicit_settings:
        get_registered("key", key, valid_keys)
    values = {key: value for key, value in explicit_settings.items() if key in RunSettings.model_fields}
    if values.get("unlabeled"):
        values.setdefault("data", None)  # The user's examples must not be mixed into the demo data.
    with translate_validation_errors():
        settings = RunSettings(**_resolve_paths(values))
    if settings.backbone_path and settings.backbone_options:
        raise UserError(
            f"`backbone_options` applies to a named backbone, but `backbone` is the path {settings.backbone}. "
            "Remove the options."
        )
    for name in settings.method.split("+"):
        get_registered("method", name, METHODS)
    return settings


def _resolve_paths(values: dict[str, Any]) -> dict[str, Any]:
    resolved = dict(values)
    for key in values.keys() & {*sources.SOURCE_KEYS, "paraphrases"}:
        resolved[key] = sources.resolve_source_path(values[key])
    more_labels = values.get("more_labels") or []
    more_labels = more_labels if isinstance(more_labels, list | tuple) else [more_labels]
    resolved["more_labels"] = [sources.resolve_source_path(source) for source in more_labels]
    if "backbone" in values:
        resolved["backbone"] = sources.resolve_backbone_path(values["backbone"])
    relevance = values.get("relevance")
    if isinstance(relevance, dict) and "run" in relevance:
        resolved["relevance"] = relevance | {"run": sources.resolve_source_path(relevance["run"])}
    return resolved
