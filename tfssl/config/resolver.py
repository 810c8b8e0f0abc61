"""Resolves a `UserConfig` to a `RunConfig`. Every function here is pure."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pydantic

from tfssl.config.loader import SHARED_STAGE_KEYS, UserConfig
from tfssl.config.schema import RunConfig, RunSettings
from tfssl.data import ClassSplit
from tfssl.data.episodes import TRAINING_EPISODES
from tfssl.errors import UserError, get_registered
from tfssl.methods import DefaultsContext, registry
from tfssl.methods.frozen import FEATURE_PROPAGATION, HEAD_METHODS
from tfssl.methods.heuristics import TEXT_AUGMENT_PROBABILITY
from tfssl.methods.run_info import BackboneInfo, DatasetInfo, DeviceInfo
from tfssl.methods.stage_config import Stages
from tfssl.propagation import PropagationOptions
from tfssl.settings import merge_settings, translate_validation_errors
from tfssl.training import moving_average

_SECTION_ADAPTER = pydantic.TypeAdapter(dict[str, dict[str, Any] | Literal[False] | None])


def resolve_config(
    user_config: UserConfig, dataset: DatasetInfo, backbone: BackboneInfo, device: DeviceInfo
) -> RunConfig:
    """Fills in every default: the method's settings first, then the config file, then the overrides.

    Returns:
        The complete config. If the user gave `minutes` and no `steps`, `steps` is left for `with_steps` to set.

    Raises:
        UserError: If a setting is invalid, or the method does not apply to the data.
    """
    settings = user_config.settings
    explicit_settings = user_config.explicit_settings
    context = create_defaults_context(settings, dataset, backbone, device)
    method = settings.method if user_config.has_explicit_objectives else context.default_method
    if method in HEAD_METHODS:
        return _resolve_head_method(user_config, context)
    config = _apply_method_defaults(user_config, method, context)

    stages = config.stages.values()
    if dataset.is_text and any(stage.needs_pixels for stage in stages):
        raise UserError(f"`method` {method} works on images, but the data is text. Use uda, fixmatch or freematch.")
    can_cache_features = not any(stage.needs_pixels or stage.episodes or stage.top for stage in stages)
    if can_cache_features and explicit_settings.get("frozen", context.is_pretrained and not device.has_gpu):
        context = dataclasses.replace(context, frozen=True)
        config = _apply_method_defaults(user_config, method, context)

    return _resolve_execution(_resolve_episodes(config, dataset), user_config, context)


def create_defaults_context(
    settings: RunSettings, dataset: DatasetInfo, backbone: BackboneInfo, device: DeviceInfo
) -> DefaultsContext:
    """Returns the context from which a run with these `settings` takes its defaults."""
    return DefaultsContext(dataset, backbone, device, settings.steps, settings.minutes)


def with_steps(config: RunConfig, steps: int) -> RunConfig:
    """Returns `config` with its length set to `steps`, and with the EMA decays that follow from that."""
    config = config.model_copy(update={"steps": steps})
    stages = dict(config.stages)
    for name, stage_steps in config.get_stage_steps().items():
        if stages[name].ema is None:
            decay = round(float(moving_average.get_default_decay(stage_steps)), 6)
            stages[name] = stages[name].model_copy(update={"ema": decay})
    return config.model_copy(update={"stages": stages})


def apply_overrides(stages: Stages, layers: Iterable[Mapping[str, Any]]) -> Stages:
    """Returns `stages` with the stage settings of each layer merged over them."""
    for layer in layers:
        stages = _apply_layer(stages, layer)
    return stages


def _resolve_head_method(user_config: UserConfig, context: DefaultsContext) -> RunConfig:
    """Such a method has one fine-tuning stage, or none and then no steps."""
    settings = user_config.settings
    if not context.dataset.counts["labeled"]:
        raise UserError(
            f"`method` {settings.method} needs labels, and the data has none. Label some with `tfssl label`."
        )
    fine_tune = context.should_fine_tune if settings.fine_tune is None else settings.fine_tune
    fine_tune &= settings.method == FEATURE_PROPAGATION
    config = _apply_method_defaults(user_config, settings.method, dataclasses.replace(context, fine_tune=fine_tune))
    config = config.model_copy(update={"backbone_options": settings.backbone_options})
    config = config.model_copy(
        update={"propagation": settings.propagation or PropagationOptions(), "fine_tune": fine_tune}
    )
    return _resolve_execution(config, user_config, context) if fine_tune else config.model_copy(update={"steps": None})


def _resolve_execution(config: RunConfig, user_config: UserConfig, context: DefaultsContext) -> RunConfig:
    """Sets the precision, XLA and the number of steps."""
    explicit_settings = user_config.explicit_settings
    if "precision" not in explicit_settings and not any(stage.needs_float32 for stage in config.stages.values()):
        config = config.model_copy(update={"precision": context.device.default_precision})
    if "xla" not in explicit_settings:
        config = config.model_copy(update={"xla": context.device.has_gpu})
    if config.minutes and not config.steps:
        return config
    return with_steps(config, context.estimated_steps)


def _apply_method_defaults(user_config: UserConfig, method: str, context: DefaultsContext) -> RunConfig:
    settings = user_config.settings
    backbone = settings.backbone or registry.get_default_backbone(method, context)
    stages = apply_overrides(registry.get_default_stages(method, context), user_config.layers)
    if context.dataset.is_text:
        stages = {name: _fill_text_augmentation(stage) for name, stage in stages.items()}
    resolved = {
        "method": method,
        "preprocessing": context.dataset.preprocessing,
        "backbone": backbone,
        "backbone_options": context.get_backbone_options(backbone) | settings.backbone_options,
        "stages": stages,
    }
    with translate_validation_errors():
        return RunConfig(**dict(settings) | resolved)


def _apply_layer(stages: Stages, layer: Mapping[str, Any]) -> Stages:
    """An objective's options go to the stages that have it. A new objective, and `top`, go to the last stage."""
    if not stages:
        for key in sorted(layer.keys() & {"stages", *SHARED_STAGE_KEYS} - {"frozen"}):
            if layer[key]:
                raise UserError(
                    f"`{key}` applies to training steps, but this run only fits a head. Choose another `method`."
                )
        return stages
    last_name = list(stages)[-1]
    shared = {key: value for key, value in layer.items() if key in SHARED_STAGE_KEYS - {"objectives", "top"}}
    updated = {name: merge_settings(stage, shared) for name, stage in stages.items()}
    for objective, options in _read_section(layer, "objectives").items():
        stage_names = [name for name, stage in stages.items() if objective in stage["objectives"]]
        for name in stage_names or [last_name]:
            updated[name] = merge_settings(updated[name], {"objectives": {objective: options}})
    if "top" in layer:
        updated[last_name] = merge_settings(updated[last_name], {"top": layer["top"]})
    for name, settings in _read_section(layer, "stages").items():
        stage = get_registered("stage", name, updated)
        updated[name] = merge_settings(stage, {"share": 0} if settings is False else settings)
    return updated


def _read_section(layer: Mapping[str, Any], key: str) -> dict[str, Any]:
    with translate_validation_errors(key):
        section = _SECTION_ADAPTER.validate_python(layer.get(key) or {})
    return {name: {} if settings is None else settings for name, settings in section.items()}


def _fill_text_augmentation(stage: dict[str, Any]) -> dict[str, Any]:
    """Gives every text augmentation the default probability, which choosing another `policy` would discard."""
    objectives = dict(stage["objectives"])
    for name, options in objectives.items():
        if isinstance(options, dict) and isinstance(options.get("augment"), dict):
            objectives[name] = options | {"augment": {"probability": TEXT_AUGMENT_PROBABILITY} | options["augment"]}
    return stage | {"objectives": objectives}


def _resolve_episodes(config: RunConfig, dataset: DatasetInfo) -> RunConfig:
    """Fixes the split into base, validation and novel classes, and the size of each stage's episodes."""
    if not any(stage.episodes for stage in config.stages.values()):
        if config.classes:
            raise UserError(f"`classes` applies to methods that train on episodes, but `method` is {config.method}.")
        return config
    classes = (config.classes or ClassSplit()).resolve_classes(dataset.labels, dataset.class_names)
    is_base_class = np.isin(dataset.class_names, classes.get_base_classes(dataset.class_names))
    base_labels = dataset.labels[is_base_class[dataset.labels]]
    stages = dict(config.stages)
    for name, stage in config.stages.items():
        if stage.episodes:
            episodes = stage.episodes.fit_to_labels(base_labels, dataset.class_names, TRAINING_EPISODES)
            stages[name] = stage.model_copy(update={"episodes": episodes})
    return config.model_copy(update={"classes": classes, "stages": stages})
