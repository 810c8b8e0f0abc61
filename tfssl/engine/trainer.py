"""Trains the stages of a run one after the other, resuming from their checkpoints."""

import dataclasses
import functools
import logging
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfssl.backbones.heads import Similarity
from tfssl.engine import callbacks, error_handling, model_builder
from tfssl.engine.callbacks import StageState
from tfssl.engine.inputs import TrainingInputs
from tfssl.engine.validation import ObjectiveWarnings, Validation
from tfssl.errors import UserError
from tfssl.evaluation import image_grid
from tfssl.methods import StageConfig
from tfssl.report import html
from tfssl.storage import checkpoints
from tfssl.storage.run_directory import RunDirectory
from tfssl.training import JointModel, devices, distribute, moving_average

_VISUALIZED_IMAGE_COUNT = 8
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class TrainingSummary:
    """What the stages report.

    Attributes:
        resumed_from_step: The number of steps that checkpoints provided.
        metrics: The last validation metrics of each stage.
        notes: The objectives' remarks for the user.
        class_names: The classes of the final model, which are none for a feature extractor.
        similarity: How the final model's embeddings are compared.
    """

    resumed_from_step: int = 0
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    class_names: list[str] = dataclasses.field(default_factory=list)
    similarity: Similarity = "cosine"


class Snapshot(callbacks.IntervalCallback):
    """Saves the classifier `count` times during a stage."""

    def __init__(self, state: StageState, run: RunDirectory, count: int) -> None:
        super().__init__(state, count)
        self._run = run

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.is_at_boundary:
            _save_classifier(self._run, self.model, self._run.get_snapshot_path(self.state.step))


def train_stages(run: RunDirectory, inputs: TrainingInputs, progress: bool) -> TrainingSummary:
    """Trains every stage that its checkpoints do not complete, and saves the last one's classifier as model.keras."""
    config = inputs.config
    stage_steps = config.get_stage_steps()
    run_steps = sum(stage_steps.values())
    summary = TrainingSummary()
    first_step = 0
    is_hidden = not (progress and distribute.is_chief())
    with tqdm(total=run_steps, unit="step", smoothing=0.1, mininterval=1, disable=is_hidden) as progress_bar:
        for name, stage, model in model_builder.iter_stage_models(config, inputs.training_data, inputs.backbone):
            progress_bar.set_description(name)
            state = StageState(name, stage_steps[name], run_steps, first_step)
            _StageTrainer(run, inputs, stage, model, state, progress_bar).train(summary)
            first_step += state.total_steps
    for note in summary.notes:
        _log.warning("%s", note)
    return summary


class _StageTrainer:
    def __init__(
        self,
        run: RunDirectory,
        inputs: TrainingInputs,
        stage: StageConfig,
        model: JointModel,
        state: StageState,
        progress_bar: tqdm,
    ) -> None:
        self.run = run
        self.inputs = inputs
        self.stage = stage
        self.model = model
        self.state = state
        self.progress_bar = progress_bar
        self.snapshot_count = inputs.config.snapshots if state.first_step == 0 else 0
        self.validation = Validation(state, model, stage, inputs.validation, self.snapshot_count)
        self.variables = model.get_named_variables() | self.validation.get_named_variables()
        self.checkpoint_directory = run.get_checkpoint_directory(state.name)

    def train(self, summary: TrainingSummary) -> None:
        """Completes the stage, saves its classifier, and updates `summary`."""
        state = self.state
        self._restore_checkpoint()
        summary.resumed_from_step += state.step
        if state.step < state.total_steps:
            self._discard_later_progress()
            self._fit()
        self.model.average.swap_in_ema_weights()  # A checkpoint has the training weights in the model's variables.
        best_metrics = self.validation.restore_best_weights()
        self._save_reconstructions()
        is_last_stage = state.run_step == state.run_steps
        model_path = self.run.model_path if is_last_stage else self.run.get_stage_model_path(state.name)
        _save_classifier(self.run, self.model, model_path)

        last_record = next((record for record in self.run.read_metrics() if record["step"] == state.run_step), {})
        last_record |= best_metrics
        summary.metrics |= {key: value for key, value in last_record.items() if key.startswith(("val_", "held_out_"))}
        summary.notes += [note for objective in self.model.objectives for note in objective.notes(last_record)]
        summary.class_names = list(self.model.class_names)
        summary.similarity = self.model.parts.similarity

    def _restore_checkpoint(self) -> None:
        checkpoints.restore_checkpoint(self.checkpoint_directory, self.variables)
        self.state.step = int(self.model.step.numpy())
        if distribute.broadcast_from_chief(self.state.step, self.model.distribute_strategy) != self.state.step:
            raise UserError(f"This worker does not see the chief's checkpoints. Put {self.run.path} on a shared disk.")
        self.progress_bar.update(self.state.step)

    def _discard_later_progress(self) -> None:
        """Removes what was written after the checkpoint that this stage resumes from."""
        if not distribute.is_chief():
            return
        stage_names = list(self.inputs.config.stages)
        for name in stage_names[stage_names.index(self.state.name) + 1 :]:
            shutil.rmtree(self.run.get_checkpoint_directory(name), ignore_errors=True)
        self.run.truncate_metrics(self.state.run_step)

    def _fit(self) -> None:
        state = self.state
        dataset = model_builder.build_stage_dataset(self.stage, self.model, self.inputs.training_data)
        saves_views = state.first_step == 0 and distribute.get_worker_count() == 1
        with (
            error_handling.translate_step_memory_errors(),
            error_handling.defer_signals(state.received_signals),
            ThreadPoolExecutor() as executor,
        ):
            # In a thread, so that the augmentation is compiled while the training step is traced.
            first_views = executor.submit(_read_first_views, dataset) if saves_views else None
            remaining_steps = state.total_steps - state.step
            self.model.fit(dataset, steps_per_epoch=remaining_steps, callbacks=self._create_callbacks(), verbose=0)
            if first_views:
                html.save_view_samples(self.run.figure_directory, first_views.result())

    def _create_callbacks(self) -> list[callbacks.IntervalCallback]:
        state = self.state
        listeners: list[Any] = [
            ObjectiveWarnings(state, self.model),
            functools.partial(callbacks.show_in_progress_bar, self.progress_bar),
        ]
        if distribute.is_chief():
            listeners.append(callbacks.TensorBoardWriter(state, self.run.tensorboard_directory))
        return [
            callbacks.StepTracker(state, self.progress_bar),
            self.validation,
            callbacks.MetricsLogger(state, self.run, self._pop_log_means, listeners),
            Snapshot(state, self.run, self.snapshot_count),
            callbacks.Checkpoint(state, self.checkpoint_directory, self.variables),
        ]

    def _pop_log_means(self) -> dict[str, Any]:
        summary = self.model.log_accumulator.read(reset=True)
        return summary.means if summary.is_finite else summary.means | {"loss": math.nan}

    def _save_reconstructions(self) -> None:
        images = self.inputs.validation.held_out_inputs[:_VISUALIZED_IMAGE_COUNT]
        if not distribute.is_chief() or not len(images):
            return
        for objective in self.model.objectives:
            reconstructions = objective.visualize(self.model.backbone, images)
            if reconstructions is not None:
                figure = image_grid.draw_grid([("image", images, None), ("reconstructed", reconstructions, None)])
                image_grid.save_figure(figure, self.run.figure_directory, "rebuilt")


def _read_first_views(dataset: tf.data.Dataset) -> dict[str, np.ndarray]:
    return {name: view["inputs"].numpy() for name, view in next(iter(dataset)).items()}


def _save_classifier(run: RunDirectory, model: JointModel, path: Path) -> None:
    if distribute.is_chief():
        with moving_average.use_ema_weights(model.average):
            run.save_model(devices.convert_to_float32(model.classifier()), path)
