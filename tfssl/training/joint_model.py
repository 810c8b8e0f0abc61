"""The Keras model that trains on a sum of objectives."""

import functools
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from tfssl import files
from tfssl.augment import CropAndFlip
from tfssl.augment.augmenters import ImageAugmenter
from tfssl.backbones import adapter, graph_utils, inference
from tfssl.data import Data, Episodes, Examples
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, FORMAT_1_PREPROCESSING, ImagePreprocessing
from tfssl.errors import UserError
from tfssl.objectives import Objective, Supervised, validate_objectives
from tfssl.objectives.base import BuildContext, Logs, Views, sort_by_phase
from tfssl.serving.export_spec import ExportSpec
from tfssl.training import devices, exporting, fit_loop, input_validation, moving_average, variable_names
from tfssl.training.batch import Batch
from tfssl.training.feature_cache import Cache
from tfssl.training.gradients import Networks
from tfssl.training.input_pipeline import InputPipeline, OnDevice, TrainingBatches
from tfssl.training.log_accumulator import LogAccumulator
from tfssl.training.train_step import StepOptions, TrainingState, run_train_step

type WeakAugmentation = CropAndFlip | Literal["auto"] | None

_DEFAULT_BATCH_SIZE = 32
_DEFAULT_LOSS = "sparse_categorical_crossentropy"
_XLA_STEPS_PER_EXECUTION = 50


@keras.saving.register_keras_serializable("tfssl")
class JointModel(keras.Model):
    """A classifier that trains on a sum of objectives.

    It maps pixels in 0..255 of shape `[batch, height, width, channels]`, or strings of shape `[batch]`, to class
    probabilities of shape `[batch, class_count]`. Without class names it returns embeddings.

    Args:
        backbone: One of `tfssl.backbones`, or any functional model of images or strings.
        class_names: The name of each class index.
        objectives: The losses to sum. The default is `[Supervised()]`.
        teachers: Networks for `Condition` and `Fusion`. The model keeps frozen copies.
        ema: The decay of the weight average that `predict`, `evaluate` and `export` use. "auto" derives it from the
            length of the run, and 0 keeps the last weights.
        weight_decay: Adds `weight_decay / 2` times the sum of the squares of all trainable weights to the loss.
        clip_norm: The limit of the global norm of the gradient, after it is averaged over the replicas.
        accumulate: The number of microbatches that each batch is split into, to save memory.
        total_steps: The length of the run for loss ramps and the EMA. By default each `fit` sets it to its last step.
        seed: The seed of the order of the examples and of the augmentation.
        timing_mode: Makes every step do the work of a typical step, for timing. The weights are then not meaningful.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    Raises:
        UserError: If the objectives cannot be combined, or do not match the backbone or the classes.
    """

    def __init__(
        self,
        backbone: keras.Model,
        class_names: Sequence[str],
        objectives: Sequence[Objective] | None = None,
        *,
        teachers: Sequence[keras.Model] = (),
        ema: float | Literal["auto"] = "auto",
        weight_decay: float = 0,
        clip_norm: float | None = None,
        accumulate: int = 1,
        total_steps: int | None = None,
        seed: int = 0,
        timing_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        backbone = adapter.adapt(backbone)
        objectives = sort_by_phase(objectives or [Supervised()])
        validate_objectives(objectives, class_names, adapter.accepts_texts(backbone))
        requirements = [objective.get_requirements() for objective in objectives]
        if any(r.needs_episodes for r in requirements) and not any(r.trains_class_head for r in requirements):
            class_names = []
        teachers = [
            graph_utils.freeze_model(graph_utils.clone_with_weights(adapter.adapt(teacher))) for teacher in teachers
        ]
        cosine_scale = max(requirement.cosine_scale or 0 for requirement in requirements)
        parts = BuildContext(backbone, objectives, teachers, len(class_names), bool(cosine_scale), backbone.output)
        head = parts.add_head(len(class_names), "class_logits", cosine_scale) if len(class_names) else None
        for objective in objectives:
            objective.attach(parts)
        embedding = backbone.output if head else parts.embedding
        outputs = keras.layers.Identity(name=adapter.EMBEDDING, dtype="float32")(embedding)
        if head:
            outputs = keras.layers.Softmax(name="probabilities", dtype="float32")(head(outputs))
        super().__init__(backbone.input, outputs, **kwargs)

        # The names and the order of the attributes that contain variables are part of the stored formats.
        self.backbone = backbone
        self.head = head
        self.teachers = teachers
        self.parts = parts
        self.objectives = objectives
        self.class_names = [str(name) for name in class_names]
        self.ema = ema
        self.weight_decay = weight_decay
        self.clip_norm = clip_norm
        self.accumulate = accumulate
        self.fixed_total_steps = total_steps
        self.seed = seed
        self.timing_mode = timing_mode
        self.preprocessing = DEFAULT_PREPROCESSING
        self.use_xla = False
        self.log_accumulator = LogAccumulator()
        self._fit_loop: fit_loop.FitLoop | None = None
        self.step = self._add_counter("step", 0)
        self.total_steps = self._add_counter("total_steps", total_steps or 1)
        self.average = moving_average.ExponentialMovingAverage(self._list_averaged_weights())

    @property
    def completed_steps(self) -> int:
        """The number of steps that the model has trained for. During `fit`, it is known without a device read."""
        return self._fit_loop.completed_steps if self._fit_loop else int(self.step.numpy())

    def call(self, images: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        network = functools.partial(super().call, training=training, mask=mask)
        return network(images) if training else inference.call_with_padded_batch(network, images)

    def classifier(self) -> keras.Model:
        """Returns a plain functional model that shares this model's layers, without the objectives."""
        return keras.Model(self.input, self.output, name="classifier")

    def inherit(self, heads: Mapping[str, keras.layers.Layer]) -> None:
        """Initializes this model's heads from those that have the same name and shape.

        Args:
            heads: Layers by name, such as `parts.heads` of an earlier model.
        """
        for name, head in self.parts.heads.items():
            if name in heads and [w.shape for w in head.weights] == [w.shape for w in heads[name].weights]:
                head.set_weights(heads[name].get_weights())

    def batches(
        self,
        data: Data,
        batch_size: int = _DEFAULT_BATCH_SIZE,
        unlabeled_batch_size: int | None = None,
        augment: WeakAugmentation = "auto",
        cache: Cache | None = None,
        on_device: OnDevice | None = None,
    ) -> TrainingBatches:
        """Returns infinite training batches for `fit`. Each `fit` starts them at the model's current step.

        Args:
            data: The result of `tfssl.load_data`.
            batch_size: The number of labelled examples in a step, over all replicas.
            unlabeled_batch_size: The number of unlabelled examples in a step. The default is `batch_size`.
            augment: The weak augmentation, or `None`. "auto" crops, and flips unless that changes the labels.
            cache: Runs a frozen backbone once now, so that the batches contain its embeddings.
            on_device: Whether the step samples and augments the images itself. The default is true on a GPU. With
                "augmentation", and for more than 2 GiB of images, the host samples them.

        Returns:
            A `tf.data.Dataset` of views, or an iterable of views if the step makes them.

        Raises:
            UserError: If `data` does not match the model, or a batch size cannot be split into the microbatches.
        """
        pipeline = self._observe_data(data)
        sizes = pipeline.resolve_batch_sizes(data.counts["labeled"], batch_size, unlabeled_batch_size or batch_size)
        weak = _resolve_augmentation(augment, data)
        if cache:
            return pipeline.build_cached_batches(data, sizes, weak, self.backbone, cache)
        return pipeline.build_batches(data, sizes, weak, _resolve_on_device(on_device))

    def episodes(
        self, data: Data, augment: WeakAugmentation = "auto", on_device: OnDevice | None = None, **sizes: int
    ) -> TrainingBatches:
        """Returns infinite training batches for `fit`, with one few-shot episode for each replica and microbatch.

        Args:
            data: The result of `tfssl.load_data`.
            augment: As in `batches`.
            on_device: As in `batches`.
            **sizes: `way`, `shot` and `query`. One that is omitted is reduced until the episodes fit the data.

        Returns:
            As `batches`.

        Raises:
            UserError: If `data` does not match the model, or has too few examples for the sizes.
        """
        pipeline = self._observe_data(data)
        weak = _resolve_augmentation(augment, data)
        return pipeline.build_episodes(data, Episodes(**sizes), weak, _resolve_on_device(on_device))

    def resolve_batch_sizes(self, data: Data, batch_size: int, unlabeled_batch_size: int) -> tuple[int, int]:
        """Validates the sizes as `batches` does, and returns them with 0 for a stream that no objective reads."""
        return self._create_pipeline().resolve_batch_sizes(data.counts["labeled"], batch_size, unlabeled_batch_size)

    def get_named_variables(self) -> variable_names.NamedVariables:
        """Returns `self.variables`, then `self.optimizer.variables`, by names that are the same in every process."""
        owners = variable_names.list_indexed_layers(self.backbone, "backbone")
        for index, teacher in enumerate(self.teachers):
            owners |= variable_names.list_indexed_layers(teacher, f"teachers/{index}")
        owners |= {f"heads/{name}": head for name, head in self.parts.heads.items()}
        owners |= {f"objectives/{type(objective).__name__}": objective for objective in self.objectives}
        shadows = [("ema", shadow, source) for shadow, source in self.average.iter_shadows_and_sources()]
        variables = variable_names.name_variables(self.variables, owners, shadows)
        return variables | variable_names.name_optimizer_variables(self.optimizer, self.trainable_weights, variables)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = _DEFAULT_LOSS,
        metrics: Any = ("accuracy",),
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
        steps_per_execution: int | Literal["auto"] = "auto",
        **kwargs: Any,
    ) -> None:
        """Configures the model for training. Call it again after freezing or unfreezing layers.

        Args:
            optimizer: A Keras optimizer, or its name.
            loss: The loss of `evaluate`. Training minimizes the objectives.
            metrics: The metrics of `evaluate`.
            jit_compile: Whether XLA compiles the training step. "auto" is true on a GPU. It is ignored for a model
                with a layer that XLA cannot compile, such as a tokenizer.
            auto_scale_loss: Whether to wrap the optimizer in a `LossScaleOptimizer` if a layer computes in float16.
            steps_per_execution: The largest number of training steps in one call. "auto" is 50 with XLA, unless a
                callback acts on every batch, and otherwise 1.
            **kwargs: Other arguments of `keras.Model.compile`.
        """
        optimizer = keras.optimizers.get(optimizer)
        layers = list(graph_utils.iter_leaf_layers(self))
        uses_float16 = any(layer.compute_dtype == "float16" for layer in layers)
        if auto_scale_loss and uses_float16 and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            with self.distribute_strategy.scope():
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        metrics = list(metrics) if isinstance(metrics, tuple) else metrics
        super().compile(optimizer, loss, metrics=metrics, jit_compile=False, **kwargs)
        requests_xla = devices.has_gpu() if jit_compile == "auto" else bool(jit_compile)
        self.use_xla = requests_xla and not self.run_eagerly and all(map(self._supports_xla, layers))
        self.train_steps_per_execution = steps_per_execution
        self._step_runner = fit_loop.StepRunner(self.train_step, self.distribute_strategy, self.run_eagerly)
        frozen_weights = [weight for layer in layers if not layer.trainable for weight in layer.weights]
        with self.distribute_strategy.scope():
            self.average.set_sources(self._list_averaged_weights(), frozen_weights)
            self._build_compiled_parts()

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
    ) -> keras.callbacks.History:
        """Trains the model, which afterwards contains its EMA weights. The arguments are those of `keras.Model.fit`.

        `x` is the result of `batches` or `episodes`, with `steps_per_epoch`. If no objective needs unlabelled examples,
        it can also be an array with `y`, or a dataset, `PyDataset` or generator of batches of `(inputs, labels)`.

        A callback with a method `get_next_stop(step)` is called at the step count that it returns, and may be skipped
        before. It gets no `logs` after a batch, and reads `model.log_accumulator` when it needs them.

        Returns:
            The `History`, with the mean of each scalar log over each epoch.

        Raises:
            UserError: If the inputs do not match the model, a label is not one of the classes, weights are
                given, or a callback sets the learning rate of an optimizer that has a schedule.
        """
        if not self.compiled:
            raise UserError("Call compile before fit.")
        if sample_weight is not None or class_weight:
            raise UserError("JointModel takes no `sample_weight` or `class_weight`. Use Supervised(drw=0).")
        if isinstance(x, Examples):
            x, y = x
        if validation_split and validation_data is None:
            (x, y), validation_data = input_validation.split_arrays(x, y, validation_split)
        batches, steps_per_epoch = self._convert_to_batches(x, y, batch_size, shuffle, steps_per_epoch)
        callback_list = fit_loop.create_callback_list(
            [moving_average.SwapEmaCallback(), callbacks], self, verbose=verbose, epochs=epochs, steps=steps_per_epoch
        )
        validate = None
        if validation_data is not None:
            class_count = len(self.class_names) if self.loss == _DEFAULT_LOSS else 0
            validate = functools.partial(
                self.evaluate,
                **input_validation.convert_validation_data(validation_data, class_count),
                batch_size=validation_batch_size or batch_size,
                steps=validation_steps,
                callbacks=callback_list,
                return_dict=True,
            )
        plan = fit_loop.EpochPlan(
            epochs=epochs,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            steps_per_execution=self._resolve_steps_per_execution(callback_list),
            validation_freq=validation_freq,
        )
        last_step = self.completed_steps + (epochs - initial_epoch) * steps_per_epoch
        self.total_steps.assign(self.fixed_total_steps or last_step)
        self._fit_loop = fit_loop.FitLoop(callback_list, plan, self.step, self.log_accumulator)
        try:
            with input_validation.translate_label_errors():
                self._fit_loop.run(
                    lambda: self._step_runner.start_stream(batches, uses_loop=plan.steps_per_execution > 1),
                    validate,
                    finalize=lambda: self.optimizer.finalize_variable_values(self.trainable_weights),
                )
        finally:
            self._fit_loop = None
            self.average.swap_in_ema_weights()
        return self.history

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, return_dict: bool = False
    ) -> float | dict[str, float]:
        """Runs one step on the arrays `x` and `y`, and returns its loss or, with `return_dict`, all scalar logs."""
        data = input_validation.convert_to_data(x, y, self.class_names, self.preprocessing)
        dataset = tf.data.Dataset.from_tensors((np.asarray(data.labeled.inputs), data.labeled.labels))
        self.fit(dataset, verbose=0, class_weight=class_weight, sample_weight=sample_weight)
        logs = self.log_accumulator.read().scalars
        return logs if return_dict else logs["loss"]

    def train_step(self, data: Batch | Views) -> Logs:
        """Runs one step in a replica context, on views or on the result of `DeviceBatches.bind`."""
        batch = data if isinstance(data, Batch) else Batch.from_views(data)
        state = TrainingState(
            networks=Networks(self.backbone, self.head, self.teachers, self.parts.intermediate_layer_names, batch.kind),
            objectives=self.objectives,
            weights=self.trainable_weights,
            optimizer=self.optimizer,
            average=self.average,
            step=self.step,
            total_steps=self.total_steps,
            log_accumulator=self.log_accumulator,
            variables=[*self.variables, *self.optimizer.variables],
        )
        options = StepOptions(
            seed=self.seed,
            ema=self.ema,
            weight_decay=self.weight_decay,
            clip_norm=self.clip_norm,
            accumulate=self.accumulate,
            timing_mode=self.timing_mode,
            use_xla=self.use_xla,
        )
        return run_train_step(state, batch, options)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`, with the EMA weights. `x` can also be a split such as `data.test`."""
        with moving_average.use_ema_weights(self.average):
            return super().evaluate(*input_validation.convert_inputs_and_labels(x, y), *args, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.predict`, with the EMA weights. Small images and texts have a larger default batch size."""
        x = input_validation.convert_inputs(x.inputs if isinstance(x, Examples) else x)
        if batch_size is None and hasattr(x, "shape"):
            batch_size = max(_DEFAULT_BATCH_SIZE, inference.choose_batch_size(x))
        with moving_average.use_ema_weights(self.average):
            return super().predict(x, batch_size, *args, **kwargs)

    def export(
        self, filepath: files.PathLike, format: str = "tf_saved_model", verbose: bool | None = None, **kwargs: Any
    ) -> None:
        """Writes the classifier with its EMA weights, its class names and the preprocessing of its training data.

        Args:
            filepath: The directory of a SavedModel, or the file of another format.
            format: "tf_saved_model", "onnx" or "litert".
            verbose: Whether to print the path.
            **kwargs: Keras's other options, such as `input_signature`, are rejected: the signatures are fixed.

        Raises:
            UserError: If `filepath` is not writable, or the format is unknown or cannot represent the model.
        """
        if unsupported := [name for name, value in kwargs.items() if value is not None]:
            raise UserError(
                f"JointModel.export has fixed signatures, and does not take `{unsupported[0]}`. "
                "For Keras's own export, call model.classifier().export(...)."
            )
        with moving_average.use_ema_weights(self.average):
            classifier = devices.convert_to_float32(self.classifier())
            spec = ExportSpec.from_classifier(classifier, self.class_names, self.parts.similarity, self.preprocessing)
            path = exporting.write_model(spec, filepath, format)
        if verbose:
            print(f"Saved the model to {path}.")

    def get_config(self) -> dict[str, Any]:
        attribute_names = ("name", "ema", "weight_decay", "clip_norm", "accumulate", "seed")
        return {
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "class_names": list(self.class_names),
            "objectives": [keras.saving.serialize_keras_object(objective) for objective in self.objectives],
            "teachers": [keras.saving.serialize_keras_object(teacher) for teacher in self.teachers],
            "total_steps": self.fixed_total_steps,
            "preprocessing": self.preprocessing.model_dump(mode="json"),
            **{name: getattr(self, name) for name in attribute_names},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> JointModel:
        arguments = keras.saving.deserialize_keras_object(config)
        preprocessing = arguments.pop("preprocessing", None)
        model = cls(**arguments)
        model.preprocessing = ImagePreprocessing(**preprocessing) if preprocessing else FORMAT_1_PREPROCESSING
        return model

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        jit_compile = "auto" if self.use_xla else False
        overrides = {"jit_compile": jit_compile, "steps_per_execution": self.train_steps_per_execution}
        return super().get_compile_config() | overrides

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def _observe_data(self, data: Data) -> InputPipeline:
        """Validates `data`, lets the objectives read it, and returns the pipeline for it."""
        if not isinstance(data, Data):
            raise UserError(f"`data` must be the result of tfssl.load_data(...), but is a {type(data).__name__}.")
        if self.class_names and data.class_names != list(self.class_names):
            raise UserError(f"`data` has the classes {data.class_names}, but the model has {list(self.class_names)}.")
        if data.is_text != adapter.accepts_texts(self):
            kinds = ("texts", "images") if data.is_text else ("images", "texts")
            raise UserError(f"`data` contains {kinds[0]}, but the backbone takes {kinds[1]}. Choose another backbone.")
        self.preprocessing = data.preprocessing
        for objective in self.objectives:
            objective.observe(data)
        return self._create_pipeline()

    def _create_pipeline(self) -> InputPipeline:
        return InputPipeline(
            list(self.objectives),
            len(self.class_names),
            self.seed,
            self.step,
            self.distribute_strategy,
            self.accumulate,
        )

    def _convert_to_batches(
        self, x: Any, y: Any, batch_size: int | None, shuffle: bool, steps_per_epoch: int | None
    ) -> tuple[Any, int]:
        """Returns infinite batches from the arguments of `fit`, and the length of an epoch."""
        if input_validation.is_view_dataset(x):
            steps_per_epoch = steps_per_epoch or input_validation.count_batches(x)
            is_finite = isinstance(x, tf.data.Dataset) and x.cardinality() != tf.data.INFINITE_CARDINALITY
            return x.repeat() if is_finite else x, steps_per_epoch
        pipeline = self._create_pipeline()
        if pipeline.needs_unlabeled:
            raise UserError("These objectives need unlabelled examples too. Call fit(model.batches(data), ...).")
        if not input_validation.is_batch_stream(x):
            data = input_validation.convert_to_data(x, y, self.class_names, self.preprocessing)
            batch_size = batch_size or _DEFAULT_BATCH_SIZE
            steps_per_epoch = steps_per_epoch or math.ceil(data.counts["labeled"] / batch_size)
            if shuffle:
                return self.batches(data, batch_size, augment=None), steps_per_epoch
            self._observe_data(data)
            x = input_validation.OrderedBatches(data.labeled, batch_size)
        dataset = input_validation.convert_to_dataset(x)
        steps_per_epoch = steps_per_epoch or input_validation.count_batches(x if isinstance(x, Iterator) else dataset)
        samples = input_validation.convert_labeled_batches(dataset, len(self.class_names), pipeline.microbatch_count)
        return pipeline.build_from_samples(lambda _: samples.repeat(), ImageAugmenter(None)), steps_per_epoch

    def _resolve_steps_per_execution(self, callbacks: keras.callbacks.CallbackList) -> int:
        if self.train_steps_per_execution != "auto":
            return int(self.train_steps_per_execution)
        if self.use_xla and not any(map(fit_loop.needs_every_step, callbacks.callbacks)):
            return _XLA_STEPS_PER_EXECUTION
        return 1

    def _supports_xla(self, layer: keras.layers.Layer) -> bool:
        all_reduces = getattr(layer, "synchronized", False) and self.distribute_strategy.num_replicas_in_sync > 1
        return layer.supports_jit and not all_reduces

    def _list_averaged_weights(self) -> list[keras.Variable]:
        """Returns the weights that training can change, which include the BatchNorm statistics of the backbone."""
        weights = []
        if self.backbone.trainable_weights:
            weights += [weight for weight in self.backbone.weights if weight.dtype == "float32"]
        for layer in filter(None, (self.head, *self.objectives)):
            weights += layer.trainable_weights
        return list({id(weight): weight for weight in weights}.values())

    def _add_counter(self, name: str, value: int) -> keras.Variable:
        initializer = keras.initializers.Constant(value)
        return self.add_weight(name=name, shape=(), dtype="int64", initializer=initializer, trainable=False)

    # The next two methods contain all use of private Keras API in this class.

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        """Under a strategy, Keras would average a batch over the replicas here. `compile` has built everything."""

    def _build_compiled_parts(self) -> None:
        labels = keras.KerasTensor((None,), "int32")
        probabilities = keras.KerasTensor(self.output.shape)
        self.optimizer.build(self.trainable_weights)
        for part in filter(None, (self._compile_loss, self._compile_metrics)):
            part.build(labels, probabilities)


def _resolve_augmentation(augment: WeakAugmentation, data: Data) -> CropAndFlip | None:
    return CropAndFlip(flip=data.is_flip_safe) if isinstance(augment, str) else augment


def _resolve_on_device(on_device: OnDevice | None) -> OnDevice:
    return devices.has_gpu() if on_device is None else on_device
