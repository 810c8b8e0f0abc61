"""Opens a training run, a transfer run or a standalone SavedModel, for evaluation, prediction and export."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras

from tfssl import backbones, files
from tfssl.augment import CropAndFlip
from tfssl.config import sources
from tfssl.config.schema import RunConfig, RunSettings
from tfssl.data import Data, Examples
from tfssl.data.identities import TrainedExamples
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.data.source import TableOptions
from tfssl.errors import UserError, get_registered, import_extra
from tfssl.serving import saved_model
from tfssl.serving.export_spec import ExportSpec
from tfssl.serving.saved_model import Predictor
from tfssl.settings import translate_validation_errors
from tfssl.storage.run_directory import RunDirectory
from tfssl.storage.stored_predictor import StoredEmbeddingPredictor
from tfssl.voc import TASKS


class Run(RunDirectory):
    """What every kind of run provides. The defaults are those of a model that knows nothing of its training."""

    @property
    def task(self) -> str:
        """The PASCAL VOC task of a transfer run, or an empty string."""
        return ""

    @property
    def preprocessing(self) -> ImagePreprocessing:
        """How the model's input images are decoded and resized."""
        return ImagePreprocessing(**self.read_settings()["preprocessing"] or {})

    @functools.cached_property
    def any_predictor(self) -> Predictor:
        """The model of a run of any task.

        A SavedModel is a program, so a run's own is not loaded. It is rebuilt from model.keras, which is only data.
        """
        return Predictor(self.path, saved_model.build_serving_module(self.build_export_spec()))

    @property
    def predictor(self) -> Predictor:
        """The model of a classifier or feature extractor."""
        if self.task:
            raise UserError(f"{self.path} is a transfer run, which can only be evaluated, exported and predicted with.")
        return self.any_predictor

    @property
    def class_names(self) -> list[str]:
        """The model's classes, which are none for a feature extractor."""
        return self.any_predictor.class_names

    def build_export_spec(self) -> ExportSpec:
        """Returns what every export format is made from."""
        raise NotImplementedError

    def load_classifier(self) -> keras.Model:
        """Loads model.keras."""
        return load_keras_model(self.require_file(self.model_path))

    def load_backbone(self, stage: str | None = None) -> keras.Model:
        """Loads the backbone as `stage` left it. The default is the first stage, which is any pretraining."""
        paths = self._list_stage_model_paths()
        path = get_registered("stage", stage or next(iter(paths)), paths)
        return backbones.adapt(load_keras_model(self.require_file(path)))

    def load_training_data(self, source: Any = None, table: TableOptions | None = None) -> Data:
        """Loads the run's own data with the same labels, or else `source` at the model's input shape."""
        if source is None:
            raise UserError(f"{self.path} has no data of its own. Pass `data`.")
        settings = RunSettings(preprocessing=self.preprocessing, **dict(table or ()))
        return sources.load_sources(settings, {"data": source}, self.predictor.input_shape)

    def load_test_set(self) -> Examples:
        """Loads the examples that the run was evaluated on."""
        raise UserError(f"{self.path} has no test set of its own. To evaluate it, pass `data`.")

    def get_augmentation(self) -> CropAndFlip:
        """Returns the weak augmentation that the model was trained with."""
        return CropAndFlip()

    def get_trained_classes(self) -> list[str]:
        """Returns the classes whose labels the network was trained on."""
        return self.predictor.class_names

    def get_novel_classes(self) -> list[str]:
        """Returns the classes that a few-shot run reserves for evaluation."""
        return []

    def _list_stage_model_paths(self) -> dict[str, Path]:
        return {"last": self.model_path}

    def _build_task_export_spec(self, class_names: list[str]) -> ExportSpec:
        task_class = TASKS[self.task]
        if task_class.needs_cv:
            import_extra("keras_cv", "cv")  # It registers the layers that model.keras contains.
        model = self.load_classifier()
        spec = task_class(class_names, model.input_shape[1:]).build_export_spec(model)
        return dataclasses.replace(spec, preprocessing=self.preprocessing)


class TrainingRun(Run):
    """A directory that `train` wrote."""

    @functools.cached_property
    def config(self) -> RunConfig:
        if self.read_manifest().get("task"):
            raise UserError(f"{self.path} holds a transfer run, not a training run. Choose another `output`.")
        with translate_validation_errors():
            return RunConfig(**self.read_settings())

    @property
    def class_names(self) -> list[str]:
        return self.read_result()["class_names"]

    @functools.cached_property
    def predictor(self) -> Predictor:
        """The model. That of a frozen run reads and fills the embedding store, which `any_predictor` never does."""
        encoder_key = self.read_result().get("encoder_key") if self.is_finished else None
        if encoder_key is None:
            return self.any_predictor
        classifier = self.load_classifier()
        module = saved_model.build_serving_module(self._build_classifier_spec(classifier))
        return StoredEmbeddingPredictor(self.path, module, classifier, encoder_key)

    def build_export_spec(self) -> ExportSpec:
        return self._build_classifier_spec(self.load_classifier())

    def read_trained_examples(self) -> TrainedExamples:
        """Returns the identities of the labelled examples that the model was trained on."""
        scores = self.read_scores()
        if "trained_fingerprints" in scores:
            return TrainedExamples.from_arrays(scores)
        # Format 1 lists the training labels first, and then the validation and test labels that `refit` adds.
        count = None if self.config.refit else self.read_result()["counts"]["labeled"]
        return TrainedExamples(scores["labeled"][:count], self.predictor.input_shape, self.preprocessing)

    def _build_classifier_spec(self, classifier: keras.Model) -> ExportSpec:
        result = self.read_result()
        return ExportSpec.from_classifier(
            classifier, result["class_names"], result["similarity"], preprocessing=self.preprocessing
        )

    def load_training_data(self, source: Any = None, table: TableOptions | None = None) -> Data:
        if source is not None:
            return super().load_training_data(source, table)
        return sources.load_sources(
            self.config, shape=self.predictor.input_shape, trained_examples=read_backbone_examples(self.config)
        )

    @property
    def has_test_set(self) -> bool:
        """Whether there are test examples that the exported model was not trained on."""
        return bool(self.read_result()["counts"]["test"]) and not self.is_fitted_on_test_set

    @property
    def is_fitted_on_test_set(self) -> bool:
        """Whether the exported model has seen the examples that the metrics come from."""
        if "cross_validation" in self.read_result()["metrics"]:
            return True
        if not self.config.refit:
            return False
        counts = self.read_result()["counts"]
        refit_counts = RunDirectory(self.refit_directory).read_result()["counts"]
        return refit_counts["labeled"] > counts["labeled"] + counts["val"]

    def load_test_set(self) -> Examples:
        """Loads the examples that the run was evaluated on, unless the model has since been fitted on them."""
        if self.is_fitted_on_test_set:
            raise UserError(
                f"{self.path} was refitted on its held-out labels, and has no test set. Pass other examples."
            )
        if test_set := self.read_stored_test_set():
            return test_set
        if not self.read_result()["counts"]["test"]:
            return super().load_test_set()
        data = self.load_training_data()
        class_names = self.predictor.class_names
        if data.test is None or (class_names and data.class_names != class_names):
            raise UserError(f"The data of {self.path} has changed since training. To evaluate it, pass `data`.")
        return data.test

    def get_augmentation(self) -> CropAndFlip:
        return next((stage.augment for stage in self.config.stages.values()), CropAndFlip())

    def get_trained_classes(self) -> list[str]:
        class_names = super().get_trained_classes()
        return self.config.classes.get_base_classes(class_names) if self.config.classes else class_names

    def get_novel_classes(self) -> list[str]:
        return list(self.config.classes.novel or ()) if self.config.classes else []

    def _list_stage_model_paths(self) -> dict[str, Path]:
        if not self.config.stages:
            return super()._list_stage_model_paths()
        *earlier_names, last_name = self.config.get_stage_steps()
        return {name: self.get_stage_model_path(name) for name in earlier_names} | {last_name: self.model_path}


class TransferRun(Run):
    """A directory that `transfer` wrote."""

    @property
    def task(self) -> str:
        return self.read_manifest()["task"]

    def build_export_spec(self) -> ExportSpec:
        return self._build_task_export_spec(self.read_result()["class_names"])


class SavedModelRun(Run):
    """A SavedModel that tfssl exported. A model.keras beside it allows further training and exports."""

    @property
    def task(self) -> str:
        return self.any_predictor.task

    @property
    def preprocessing(self) -> ImagePreprocessing:
        return self.any_predictor.preprocessing

    @functools.cached_property
    def any_predictor(self) -> Predictor:
        return Predictor(self.path)

    def build_export_spec(self) -> ExportSpec:
        predictor = self.any_predictor
        if self.task:
            return self._build_task_export_spec(predictor.class_names)
        return ExportSpec.from_classifier(
            self.load_classifier(), predictor.class_names, predictor.similarity, preprocessing=self.preprocessing
        )


def open_run(path: files.PathLike) -> Run:
    """Opens a run directory or a standalone SavedModel.

    Raises:
        UserError: If `path` is neither.
    """
    directory = RunDirectory(path)
    if directory.manifest_path.exists():
        return TransferRun(path) if directory.read_manifest().get("task") else TrainingRun(path)
    if (directory.path / "saved_model.pb").exists():
        return SavedModelRun(path)
    raise UserError(f"{path} is neither a run directory nor a SavedModel. Pass the `output` of a finished run.")


def read_backbone_examples(settings: RunSettings) -> TrainedExamples | None:
    """Returns the labelled examples that the backbone was trained on, if it is a run or a run's model.keras."""
    path = settings.backbone_path
    if path is None:
        return None
    run = TrainingRun(path.parent if path == RunDirectory(path.parent).model_path else path)
    return run.read_trained_examples() if run.is_initialized and run.is_finished else None


def load_keras_model(path: Path) -> keras.Model:
    """Loads a `.keras` file without executing any code from it."""
    if path.suffix != ".keras":
        raise UserError(f"{path} is neither a .keras file nor a run. Other formats can contain code, and are not read.")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError, KeyError) as error:
        if "Lambda" in str(error) and "arbitrary code" in str(error):
            raise UserError(f"{path} contains a Lambda layer, which is code. Use built-in layers instead.") from None
        reason = str(error).splitlines()[0][:300]
        raise UserError(f"Cannot load {path}: {reason}\nPass a .keras file or a run.") from error
