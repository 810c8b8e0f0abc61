"""What a run trains from: its resolved config, its splits and its initial backbone."""

import dataclasses

import keras
import numpy as np

from tfssl import backbones
from tfssl.backbones import graph_utils
from tfssl.config.schema import RunConfig
from tfssl.data import Data, splits
from tfssl.data.identities import TrainedExamples
from tfssl.embeddings import Encoder
from tfssl.engine.source_loading import LoadedSources
from tfssl.engine.validation import ValidationData
from tfssl.methods.encoder_selection import BAG_OF_WORDS
from tfssl.settings import translate_validation_errors

_MAX_HELD_OUT_INPUTS = 500
_VALIDATION_EXAMPLES_PER_CLASS = 80


@dataclasses.dataclass(frozen=True)
class TrainingInputs:
    """Everything that a run trains from.

    Attributes:
        config: The resolved config. Its `steps` is `None` until a timed trial has converted `minutes`.
        data: All splits.
        training_data: `data` without what is reserved for validation.
        validation: What the stages are evaluated on while they train.
        backbone: The network before the first stage.
        encoder: The same network with the embedding store, if the method fits a head on embeddings.
        trained_examples: The labelled examples that the backbone was trained on, if it is a run.
    """

    config: RunConfig
    data: Data
    training_data: Data
    validation: ValidationData
    backbone: keras.Model
    encoder: Encoder | None = None
    trained_examples: TrainedExamples | None = None

    def count_unlabeled_used(self) -> int:
        """Returns how many unlabelled examples the stages sample from. It is 0 if no objective reads them."""
        available_count = self.training_data.counts["unlabeled"]
        if self.config.backbone == BAG_OF_WORDS:  # Its vocabulary and LSA components come from all texts.
            return available_count
        counts = [0]
        for stage in self.config.stages.values():
            if stage.share and not stage.episodes and stage.needs_unlabeled:
                counts.append(min(available_count, stage.cache.unlabeled) if stage.cache else available_count)
        return max(counts)


def create_training_inputs(config: RunConfig, loaded: LoadedSources) -> TrainingInputs:
    """Splits off the validation data, and builds the initial backbone."""
    data = loaded.data
    if loaded.encoder:
        training_data = data
        validation = ValidationData(data.val, np.asarray(data.labeled.inputs[:0]))
        backbone = loaded.encoder.load_backbone()
    else:
        training_data, validation = _split_validation_data(config, data)
        backbone = build_initial_backbone(config, training_data, loaded.saved_backbone)
    return TrainingInputs(config, data, training_data, validation, backbone, loaded.encoder, loaded.trained_examples)


def build_initial_backbone(config: RunConfig, data: Data, saved_backbone: keras.Model | None = None) -> keras.Model:
    """Returns `saved_backbone` with a fixed input shape, or else a new backbone of the configured name."""
    if saved_backbone is None:
        keras.utils.set_random_seed(config.seed)
        with translate_validation_errors("backbone_options"):
            return backbones.build(str(config.backbone), data.training_inputs(), config.backbone_options)
    if None in saved_backbone.input_shape[1:]:
        return graph_utils.clone_with_weights(saved_backbone, data.input_shape)
    return saved_backbone


def select_base_classes(config: RunConfig, data: Data) -> Data:
    """Returns `data` without the labelled examples of the classes that a few-shot run must not train on."""
    if not config.classes:
        return data
    base_classes = config.classes.get_base_classes(data.class_names)
    return dataclasses.replace(data, labeled=data.select_classes(base_classes, "labeled"))


def _split_validation_data(config: RunConfig, data: Data) -> tuple[Data, ValidationData]:
    """Pretext tasks are evaluated on inputs that are not trained on. Without labels, a tenth is held out for that."""
    if config.classes:
        examples = data.select_classes(config.classes.validation or [], "labeled", "val")
        examples = examples.take(splits.sample_per_class(examples.labels, _VALIDATION_EXAMPLES_PER_CLASS, seed=0))
        episodes = config.get_evaluation_episodes(examples.labels, data.class_names)
        held_out_inputs = np.asarray(examples.inputs[:_MAX_HELD_OUT_INPUTS])
        validation = ValidationData(examples if episodes else None, held_out_inputs, episodes)
        return select_base_classes(config, data), validation
    if evaluation_set := data.val or data.test:
        stride = len(evaluation_set.inputs) // (_MAX_HELD_OUT_INPUTS + 1) + 1
        return data, ValidationData(data.val, np.asarray(evaluation_set.inputs[::stride]))
    order = np.random.default_rng(config.seed).permutation(len(data.unlabeled))
    held_out_indices, training_indices = np.split(order, [min(len(order) // 10, _MAX_HELD_OUT_INPUTS)])
    training_data = dataclasses.replace(data, unlabeled=data.unlabeled[np.sort(training_indices)])
    return training_data, ValidationData(None, np.asarray(data.unlabeled[held_out_indices]))
