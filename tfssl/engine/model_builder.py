"""Builds the `JointModel` and the input pipeline of each stage."""

from collections.abc import Iterator, Mapping, Sequence

import keras
import tensorflow as tf

from tfssl.backbones import adapter, graph_utils
from tfssl.config.schema import RunConfig
from tfssl.data import Data
from tfssl.methods import StageConfig
from tfssl.methods.stage_config import INITIAL
from tfssl.training import JointModel, devices, distribute

_STAGE_SEED_STRIDE = 1_000_003


def iter_stage_models(
    config: RunConfig, data: Data, backbone: keras.Model, timing_mode: bool = False
) -> Iterator[tuple[str, StageConfig, JointModel]]:
    """Yields the name, settings and compiled model of each stage that is not skipped.

    A model is built only when it is requested, from the weights that the previous model has by then.

    Args:
        config: The run's config, with `steps` set.
        data: The training data, against which the batch sizes are validated.
        backbone: The network before the first stage. Its classification head is inherited, if it fits the classes.
        timing_mode: Whether the models are only timed.
    """
    backbones = {INITIAL: adapter.adapt(backbone)}
    initial_head = adapter.find_classification_head(backbone, len(data.class_names))
    heads = {"class_logits": initial_head} if initial_head else {}
    for index, (name, steps) in enumerate(config.get_stage_steps().items()):
        stage = config.stages[name]
        seed = config.seed + _STAGE_SEED_STRIDE * index
        with distribute.get_strategy().scope():
            model = _build_stage_model(config, stage, backbones, data.class_names, steps, seed, timing_mode)
        model.inherit(heads)
        if not stage.episodes:
            model.resolve_batch_sizes(data, stage.batch_size, stage.unlabeled_batch_size)
        yield name, stage, model
        # A frozen stage passes on the backbone that it started from, so that the next stage is not frozen too.
        backbones[name] = _select_start_backbone(stage, backbones) if stage.frozen else model.backbone
        heads |= model.parts.heads


def build_stage_dataset(stage: StageConfig, model: JointModel, data: Data) -> tf.data.Dataset:
    """Returns the endless batches or episodes of a stage, from the model's current step on."""
    if stage.episodes:
        return model.episodes(data, stage.augment, stage.on_device, **stage.episodes.model_dump())
    return model.batches(
        data, stage.batch_size, stage.unlabeled_batch_size, stage.augment, stage.cache, stage.on_device
    )


def _select_start_backbone(stage: StageConfig, backbones: Mapping[str, keras.Model]) -> keras.Model:
    """Returns the backbone of `stage.start`, or the latest one if that is not set or was skipped."""
    return backbones.get(stage.start or "") or list(backbones.values())[-1]


def _build_stage_model(
    config: RunConfig,
    stage: StageConfig,
    backbones: Mapping[str, keras.Model],
    class_names: Sequence[str],
    steps: int,
    seed: int,
    timing_mode: bool,
) -> JointModel:
    keras.utils.set_random_seed(seed)
    objectives = stage.create_objectives()
    backbone = _select_start_backbone(stage, backbones)
    backbone = stage.top.build(backbone, len(class_names)) if stage.top else graph_utils.clone_with_weights(backbone)
    devices.set_precision(backbone, devices.get_supported_precision(config.precision))
    if stage.frozen:
        backbone.trainable = False
    trains_class_head = any(objective.get_requirements().trains_class_head for objective in objectives)
    model = JointModel(
        backbone,
        class_names if trains_class_head else [],
        objectives,
        teachers=[backbones[name] for name in stage.teachers if name in backbones],
        ema="auto" if stage.ema is None else stage.ema,
        weight_decay=stage.optimizer.coupled_decay,
        clip_norm=stage.clip_norm,
        accumulate=stage.accumulate,
        total_steps=steps,
        seed=seed,
        timing_mode=timing_mode,
    )
    model.compile(stage.optimizer.build(steps), jit_compile=config.xla)
    return model
