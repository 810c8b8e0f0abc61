"""Loads the data and the backbone that a config names, and selects the default encoder where it names none."""

import dataclasses
from typing import Any

import keras

from tfssl.backbones import adapter
from tfssl.backbones.pretrained_models import freeze_batch_norm, is_pretrained, is_pretrained_name, pin_name
from tfssl.config import resolver, sources
from tfssl.config.loader import UserConfig
from tfssl.config.schema import RunConfig, RunSettings
from tfssl.data import Data, decoding
from tfssl.data.examples import Shape
from tfssl.data.identities import TrainedExamples
from tfssl.embeddings import Encoder
from tfssl.engine import default_encoder
from tfssl.errors import UserError
from tfssl.evaluation import EvaluationContext
from tfssl.methods import DefaultsContext
from tfssl.methods.frozen import FEATURE_PROPAGATION, HEAD_METHODS
from tfssl.methods.run_info import BackboneInfo, DatasetInfo, DeviceInfo
from tfssl.storage.run import load_keras_model, open_run, read_backbone_examples


@dataclasses.dataclass(frozen=True)
class LoadedSources:
    """The user's data and backbone, from which any number of configs can be resolved.

    Attributes:
        user_config: The user's settings, with the default method, encoder and image size added where they apply.
        data: All splits.
        device: The devices to train on.
        saved_backbone: The backbone, if it comes from a `.keras` file or a run.
        encoder: The frozen encoder, if the method fits a head on embeddings.
        trained_examples: The labelled examples that the backbone was trained on, if it is a run.
    """

    user_config: UserConfig
    data: Data
    device: DeviceInfo
    saved_backbone: keras.Model | None = None
    encoder: Encoder | None = None
    trained_examples: TrainedExamples | None = None

    def resolve_config(self) -> RunConfig:
        """Returns the config of a new run on these sources."""
        dataset = DatasetInfo.from_data(self.data)
        return resolver.resolve_config(self.user_config, dataset, self._describe_backbone(), self.device)

    def create_defaults_context(self) -> DefaultsContext:
        """Returns the context from which a new run on these sources takes its defaults."""
        dataset = DatasetInfo.from_data(self.data)
        return resolver.create_defaults_context(
            self.user_config.settings, dataset, self._describe_backbone(), self.device
        )

    def _describe_backbone(self) -> BackboneInfo:
        settings = self.user_config.settings
        encoder = self.encoder
        if self.saved_backbone is None:
            if not is_pretrained_name(settings.backbone or ""):
                return BackboneInfo("random")
            encoder = encoder or Encoder.from_name(
                str(settings.backbone), self.data.input_shape, settings.backbone_options
            )
        elif not is_pretrained(self.saved_backbone):
            head = adapter.find_classification_head(self.saved_backbone, len(self.data.class_names))
            return BackboneInfo("trained", has_classifier=head is not None)
        inputs = self.data.training_inputs()
        seconds = (encoder or Encoder.from_backbone(self.saved_backbone)).estimate_seconds(inputs)
        return BackboneInfo("pretrained", seconds_per_example=seconds / len(inputs))


def load_new_sources(user_config: UserConfig, device: DeviceInfo, progress: bool = True) -> LoadedSources:
    """Loads the sources of a new run. The encoder and image size are chosen from file headers, before decoding."""
    settings = user_config.settings
    sources.validate_loaded_data(settings, user_config.in_memory)
    saved_backbone = _load_saved_backbone(settings)
    if saved_backbone is None:
        user_config = _add_encoder_defaults(user_config, device)
    elif is_pretrained(saved_backbone) and user_config.allows_head_method:
        user_config = user_config.with_settings(method=FEATURE_PROPAGATION)
    settings = user_config.settings
    if settings.method in HEAD_METHODS and "holdout" not in user_config.explicit_settings:
        user_config = user_config.with_settings(holdout=False)

    loaded = _load_sources(user_config, user_config.settings, device, saved_backbone)
    if settings.method not in HEAD_METHODS or loaded.encoder:
        return loaded
    if not loaded.data.is_text:
        raise UserError(
            f"`method` {settings.method} needs a trained encoder. Pass `backbone=hf://facebook/dinov2-small` (with "
            "the hub extra), a run or a .keras file."
        )
    encoder = default_encoder.choose_text_encoder_for_data(loaded.data, settings.minutes, progress)
    return dataclasses.replace(loaded, user_config=user_config.with_settings(backbone=encoder.name), encoder=encoder)


def reload_sources(user_config: UserConfig, config: RunConfig) -> LoadedSources:
    """Loads the sources of the stored run that has `config`. `user_config` provides those that are in memory."""
    return _load_sources(user_config, config, DeviceInfo.from_runtime(), _load_saved_backbone(config))


def _add_encoder_defaults(user_config: UserConfig, device: DeviceInfo) -> UserConfig:
    settings = user_config.settings
    is_head_method = settings.method in HEAD_METHODS
    if user_config.has_explicit_objectives and not is_head_method:
        return _pin_encoder(user_config)
    infos = _inspect_splits(user_config)
    if not infos[0].class_count:
        raise UserError(
            "The data has no labels. Label some with `tfssl label` or `tfssl suggest`, or pretrain on images with "
            "`method=rotnet`. For a table, `label_column` names the column of labels."
        )
    are_images = infos[0].kind == "images"
    is_eligible = not are_images or default_encoder.has_large_images(infos[0], settings.image_size)
    name = settings.backbone
    if not name and not settings.backbone_options and (is_eligible or is_head_method):
        if not default_encoder.has_hub():
            default_encoder.log_hub_hint()
        elif are_images:
            name = default_encoder.find_image_encoder()
        elif user_config.allows_head_method:
            return user_config.with_settings(method=settings.method if is_head_method else FEATURE_PROPAGATION)
        else:
            name = default_encoder.find_text_encoder()
    if not name or not is_pretrained_name(name):
        return user_config
    user_config = _pin_encoder(user_config.with_settings(backbone=name))
    return _add_head_defaults(user_config, infos, device) if user_config.allows_head_method else user_config


def _add_head_defaults(user_config: UserConfig, infos: list[decoding.ExamplesInfo], device: DeviceInfo) -> UserConfig:
    settings = user_config.settings
    if settings.method not in HEAD_METHODS:
        user_config = user_config.with_settings(method=FEATURE_PROPAGATION)
    is_loaded = isinstance(user_config.in_memory.get("data"), Data)
    if (
        infos[0].kind == "texts"
        or settings.image_size
        or is_loaded
        or not default_encoder.has_large_images(infos[0], None)
    ):
        return user_config
    split_sizes = [info.example_count for info in infos]
    size = default_encoder.choose_image_size(str(settings.backbone), split_sizes, settings.minutes, device.has_gpu)
    return user_config.with_settings(image_size=size)


def _pin_encoder(user_config: UserConfig) -> UserConfig:
    """Adds the commit to a Hub model's name, so that the run is repeated and resumed with the same weights."""
    name = user_config.settings.backbone
    return user_config.with_settings(backbone=pin_name(name)) if name else user_config


def _inspect_splits(user_config: UserConfig) -> list[decoding.ExamplesInfo]:
    """Describes the training split, and then each of the others, without decoding an image."""
    data = user_config.in_memory.get("data")
    if isinstance(data, Data):
        kind: Any = "texts" if data.is_text else "images"
        example_count = sum(data.counts.values())
        return [
            decoding.ExamplesInfo(kind, example_count, data.counts["labeled"], len(data.class_names), data.input_shape)
        ]
    raw = sources.read_sources(user_config.settings, user_config.in_memory)
    info = decoding.inspect_examples(raw.splits["train"][0])
    others = [examples for name, parts in raw.splits.items() for examples in parts][1:]
    info = dataclasses.replace(info, class_count=len(raw.class_names))
    return [info, *(dataclasses.replace(info, example_count=len(examples.ids)) for examples in others)]


def _load_sources(
    user_config: UserConfig, settings: RunSettings, device: DeviceInfo, saved_backbone: keras.Model | None
) -> LoadedSources:
    trained_examples = read_backbone_examples(settings)
    data = sources.load_sources(settings, user_config.in_memory, _get_fixed_shape(saved_backbone), trained_examples)
    data = _filter_by_relevance(settings, data)
    path = settings.backbone_path
    if saved_backbone and path and path.is_dir() and open_run(path).class_names != data.class_names:
        saved_backbone = adapter.adapt(saved_backbone)  # Drops the classification head, which is for other classes.
    encoder = None
    if settings.method in HEAD_METHODS and saved_backbone:
        encoder = Encoder.from_backbone(saved_backbone)
    elif settings.method in HEAD_METHODS and settings.backbone:
        inputs = data.training_inputs()
        encoder = default_encoder.create_encoder(settings.backbone, inputs, settings.backbone_options)
    return LoadedSources(user_config, data, device, saved_backbone, encoder, trained_examples)


def _load_saved_backbone(settings: RunSettings) -> keras.Model | None:
    path = settings.backbone_path
    if path is None:
        return None
    if path.is_dir():
        run = open_run(path)
        if run.task:
            raise UserError(f"`backbone` is {path}, a transfer run. Pass the run that it started from.")
        backbone = run.load_classifier()
        backbone.trainable = True  # What the earlier run froze is this run's choice again.
        if is_pretrained(backbone):
            freeze_batch_norm(backbone)
    else:
        backbone = load_keras_model(path)
    shape = _get_fixed_shape(backbone)
    if shape and settings.image_size and shape[:2] != (settings.image_size, settings.image_size):
        raise UserError(
            f"`image_size` is {settings.image_size}, but the backbone takes images of {shape[0]}x{shape[1]}. Omit it."
        )
    return backbone


def _get_fixed_shape(backbone: keras.Model | None) -> Shape | None:
    shape = getattr(backbone, "input_shape", ())[1:]
    return shape if len(shape) == 3 and None not in shape else None


def _filter_by_relevance(settings: RunSettings, data: Data) -> Data:
    if not settings.relevance or not len(data.unlabeled):
        return data
    predictor = EvaluationContext(open_run(settings.relevance.run)).get_classifier_predictor()
    indices = settings.relevance.select_indices(predictor(data.unlabeled)["probabilities"])
    return dataclasses.replace(data, unlabeled=data.unlabeled[indices])
