"""Checks that a repeated command asks for the run that is stored.

A stored run resumes with its own config, which is never resolved again. So it is unaffected by another machine, by
newly installed extras and by the defaults of a later release.
"""

from collections.abc import Collection
from typing import Any

from tfssl.config import resolver, sources
from tfssl.config.loader import UserConfig
from tfssl.config.schema import RunConfig
from tfssl.methods.frozen import HEAD_METHODS
from tfssl.settings import flatten_settings, merge_settings, translate_validation_errors

_MUTABLE_KEY = "accumulate"  # It is the remedy for running out of memory, and does not change the gradient.
# Their defaults are constants, so omitting one is the same as passing its default.
_CONSTANT_DEFAULT_KEYS = {*sources.SOURCE_KEYS, *sources.LOADING_KEYS, "relevance", "seed", "snapshots", "refit"}


def list_explicit_keys(user_config: UserConfig) -> list[str]:
    """Returns the dotted keys that a command must repeat to resume the run that `user_config` starts."""
    keys = [key for key, value in flatten_settings(user_config.explicit_settings).items() if value is not None]
    return sorted(key for key in keys if key not in _CONSTANT_DEFAULT_KEYS and not key.endswith(_MUTABLE_KEY))


def apply_to_stored_config(user_config: UserConfig, stored: RunConfig) -> RunConfig:
    """Returns `stored` with the user's settings merged over it."""
    values = stored.model_dump(mode="json")
    explicit_keys = {key for key, value in user_config.explicit_settings.items() if value is not None}
    requested = user_config.settings.model_dump(mode="json", include=explicit_keys, exclude_unset=True)
    if stored.backbone and stored.backbone.startswith(f"{requested.get('backbone')}@"):
        del requested["backbone"]  # The stored name has the commit that the user's name stood for.
    values = merge_settings(values, requested)
    values |= user_config.settings.model_dump(mode="json", include=_CONSTANT_DEFAULT_KEYS)
    if stored.method in HEAD_METHODS and not stored.stages:
        values["steps"] = stored.steps
    if values["method"] == stored.method and stored.stages:
        values["stages"] = resolver.apply_overrides(values["stages"], [user_config.explicit_settings])
        for name, stage in stored.stages.items():
            if stage.on_device and values["stages"][name]["on_device"]:  # Format 1 spelled "augmentation" as true.
                values["stages"][name]["on_device"] = stage.on_device
    with translate_validation_errors():
        return RunConfig(**values)


def list_changed_settings(
    user_config: UserConfig, requested: RunConfig, stored: RunConfig, stored_explicit_keys: Collection[str]
) -> list[str]:
    """Returns the keys whose values differ from `stored`, and those that only the first command passed."""
    requested_values = _flatten_config(requested)
    stored_values = _flatten_config(stored)
    changed_keys = [key for key, value in requested_values.items() if stored_values.get(key) != value]
    if not changed_keys and not RunConfig.model_fields.keys() <= user_config.layers[0].keys():
        explicit_keys = list_explicit_keys(user_config)
        changed_keys = [key for key in stored_explicit_keys if key not in explicit_keys]
    return [key for key in changed_keys if not key.endswith(_MUTABLE_KEY)]


def _flatten_config(config: RunConfig) -> dict[str, Any]:
    return flatten_settings(config.model_dump(mode="json"))
