"""The `Objective` base class, and the values that its hooks receive."""

import enum
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfssl.augment import seeds
from tfssl.augment.augmenters import Augmenter
from tfssl.backbones.heads import CosineHead, Similarity, build_linear_head
from tfssl.data import Data
from tfssl.errors import UserError
from tfssl.objectives.masking import MaskedView
from tfssl.objectives.requirements import Requirements
from tfssl.settings import Settings

# Views by name. A view contains "inputs" and any targets, all with the same first dimension.
type Views = dict[str, dict[str, tf.Tensor]]
type Logs = dict[str, tf.Tensor]

LOSS_PREFIX = "loss/"
PROJECTION_HEAD = "projection"


class Phase(enum.IntEnum):
    """The order in which objectives run, so that, for example, no image is flipped after it was rotated."""

    AUGMENT = enum.auto()
    MIX = enum.auto()
    PRETEXT = enum.auto()
    ATTACK = enum.auto()


class NetworkOutputs(NamedTuple):
    """The outputs of one forward pass.

    Attributes:
        features: The backbone's float32 output, of shape `[batch_size, feature_count]`.
        logits: The classification head's float32 output, of shape `[batch_size, class_count]`.
        intermediate_outputs: The outputs of `BuildContext.intermediate_layer_names`, by layer name.
    """

    features: tf.Tensor
    logits: tf.Tensor
    intermediate_outputs: Mapping[str, tf.Tensor] = {}


@dataclass
class BuildContext:
    """The components of a model under construction, which `Objective.attach` reads and extends.

    Attributes:
        backbone: The network that maps inputs to features.
        objectives: All objectives of the model.
        teachers: Frozen networks that `Step.compute_teacher_features` runs.
        class_count: The number of outputs of the classification head.
        uses_cosine_heads: Whether `add_head` creates cosine heads instead of linear ones.
        embedding: The tensor that a model without a classification head returns.
        similarity: How that model's embeddings are compared.
        heads: The heads by name. A later stage loads the weights of those with the same name and shape.
        intermediate_layer_names: The backbone layers whose outputs `Objective.score` reads.
    """

    backbone: keras.Model
    objectives: Sequence[Objective]
    teachers: Sequence[keras.Model]
    class_count: int
    uses_cosine_heads: bool
    embedding: keras.KerasTensor
    similarity: Similarity = "cosine"
    heads: dict[str, keras.layers.Layer] = field(default_factory=dict)
    intermediate_layer_names: set[str] = field(default_factory=set)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input of the backbone."""
        return self.backbone.input_shape[1:]

    def add_head(self, units: int, name: str, scale: float = 1) -> keras.layers.Layer:
        """Creates, builds and registers a float32 layer on the backbone's features.

        Args:
            units: The number of outputs.
            name: The head's key in `heads`.
            scale: The factor on the cosines, if the model uses cosine heads.

        Raises:
            UserError: If a head with this name exists.
        """
        head = CosineHead(units, scale, name=name) if self.uses_cosine_heads else build_linear_head(units, name)
        head.dtype_policy = "float32"
        head.build(self.backbone.output.shape)
        self.register_head(name, head)
        return head

    def add_projection_head(self, units: int) -> keras.layers.Layer:
        """Adds the head that `Prototype` and `SimSiam` pass from stage to stage under the name `projection`.

        In a model with both objectives, the name refers to the later one's head.
        """
        if PROJECTION_HEAD in self.heads:
            self.register_head(f"previous_{PROJECTION_HEAD}", self.heads.pop(PROJECTION_HEAD))
        return self.add_head(units, PROJECTION_HEAD)

    def register_head(self, name: str, head: keras.layers.Layer) -> None:
        """Adds a built layer to `heads`, and raises `UserError` if `name` is in use."""
        if name in self.heads:
            raise UserError(f"Two objectives create a head named {name!r}. Give each head a unique name.")
        self.heads[name] = head


@dataclass(frozen=True)
class RawBatch:
    """The examples of one step before augmentation, from which `Objective.make_views` makes its views.

    Attributes:
        labeled: The labelled inputs, or `None` if no objective needs labels.
        targets: Their one-hot labels, of shape `[batch_size, class_count]`.
        unlabeled: The unlabelled inputs, or `None` if no objective needs them.
        seed: The stateless seed of this batch.
        augmenter: The augmenter for this kind of input.
        episode: In a few-shot episode, each example's one-hot `classes` and its `is_support` flag.
    """

    labeled: tf.Tensor | None
    targets: tf.Tensor | None
    unlabeled: tf.Tensor | None
    seed: tf.Tensor
    augmenter: Augmenter
    episode: Mapping[str, tf.Tensor] = field(default_factory=dict)

    def augment(self, inputs: tf.Tensor, key: str, strong: Settings | None = None) -> tf.Tensor:
        """Returns an augmented copy of `inputs`.

        Args:
            inputs: A batch of images, texts or indices of cached embeddings.
            key: Selects the random stream. The same key gives the same random parameters.
            strong: The strong augmentation to apply. If `None`, only the weak one is applied.
        """
        return self.augmenter(inputs, seeds.derive_seed(self.seed, key), strong)


def _return_local_value(key: str, value: tf.Tensor) -> tf.Tensor:
    return value


@dataclass
class Step:
    """One training step on one replica.

    Attributes:
        objectives: The objectives, sorted by phase.
        network: Runs the backbone and the classification head in training mode.
        views: The views of this replica's batch. Each is copied, since `prepare` modifies them.
        progress: The completed fraction of the stage, from 0 to 1.
        seed: The stateless seed of this step and replica.
        static_shapes: Whether all shapes must be static, as XLA requires.
        timing_mode: Whether the step is only timed. It then does the work of a typical step, not of an early one.
        replica_count: The number of replicas that train in sync.
        replica_mean: Maps a key that is unique in the step, and a tensor, to the tensor's mean over the replicas.
        compute_teacher_features: Returns the frozen teachers' concatenated features of a batch.
        outputs: The outputs of the shared forward pass, by view name.
        intermediate_outputs: The intermediate outputs of the shared forward pass, for all its examples.
        masked_view: The view whose masked examples `call_with_unmasked_examples` skips.
    """

    objectives: Sequence[Objective]
    network: Callable[[tf.Tensor], NetworkOutputs]
    views: Views
    progress: tf.Tensor
    seed: tf.Tensor
    static_shapes: bool = False
    timing_mode: bool = False
    replica_count: int = 1
    replica_mean: Callable[[str, tf.Tensor], tf.Tensor] = _return_local_value
    compute_teacher_features: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    outputs: dict[str, NetworkOutputs] = field(default_factory=dict)
    intermediate_outputs: Mapping[str, tf.Tensor] = field(default_factory=dict)
    masked_view: MaskedView | None = None

    def __post_init__(self) -> None:
        """Copies the views."""
        self.views = {name: dict(view) for name, view in self.views.items()}

    def prepare(self) -> None:
        """Calls each objective's `prepare`. Call it outside the gradient tape."""
        for objective in self.objectives:
            objective.prepare(self)

    def forward(self) -> Logs:
        """Runs the shared forward pass and each objective's `score`.

        Returns:
            The objectives' logs, in which losses of the same name are summed, and `loss`, the sum of all losses.
        """
        self._run_shared_pass()
        logs: Logs = {}
        for objective in self.objectives:
            for name, value in objective.score(self).items():
                logs[name] = logs[name] + value if name in logs and name.startswith(LOSS_PREFIX) else value
        return {"loss": tf.add_n([value for name, value in logs.items() if name.startswith(LOSS_PREFIX)]), **logs}

    def compute_global_mean(self, key: str, values: tf.Tensor) -> tf.Tensor:
        """Returns the mean of `values` over the first axis and over the replicas, without a gradient.

        An objective that calls this must set `Requirements.uses_all_reduce`.
        """
        return self.replica_mean(key, tf.stop_gradient(tf.reduce_mean(values, 0)))

    def collect_replica_statistics(self) -> dict[str, tf.Tensor]:
        """Returns this replica's argument of each `replica_mean` call, by key, without changing any variable.

        XLA cannot compile an all-reduce. A compiled step therefore collects these values first, averages them outside
        XLA, and then computes its gradients with a `replica_mean` that returns the averages.
        """
        statistics: dict[str, tf.Tensor] = {}
        step = replace(self, replica_mean=statistics.setdefault)
        with keras.StatelessScope():
            step.prepare()
            step.forward()
        return statistics

    def skip_masked_examples(self, name: str, weights: tf.Tensor) -> None:
        """Removes most examples of weight 0 from the inputs of a view. Call it in `Objective.prepare`.

        The view's `indices` then give the original index of each remaining input. With static shapes the examples are
        removed later, in `call_with_unmasked_examples`.

        Args:
            name: The name of the view.
            weights: Each example's weight in the loss, of shape `[batch_size]`.
        """
        min_count = 1 if len(self.views) == 1 else 0  # The shared pass must not be empty.
        if self.timing_mode:
            min_count = tf.size(weights) * 2 // 3
        masked_view = MaskedView.from_weights(name, weights, min_count)
        if not self.static_shapes:
            self.views[name] = masked_view.select_examples(self.views[name], masked_view.get_dynamic_size())
        elif self.replica_count == 1 or not any(item.get_requirements().uses_all_reduce for item in self.objectives):
            self.masked_view = masked_view

    def call_with_unmasked_examples[Result](self, function: Callable[[Step], Result]) -> Result:
        """Calls `function` on a step whose masked view has the smallest static size that keeps its unmasked examples.

        Args:
            function: Runs both the forward and the backward pass, so that no conditional is differentiated. It is
                traced once for each bucket size, and returns a nest of tensors whose shapes do not depend on it.
        """
        masked_view = self.masked_view
        if masked_view is None or len(sizes := masked_view.get_bucket_sizes()) == 1:
            return function(self)

        def call_with_size(size: int) -> Result:
            view = masked_view.select_examples(self.views[masked_view.name], size)
            return function(replace(self, views=self.views | {masked_view.name: view}))

        branches = [functools.partial(call_with_size, size) for size in sizes]
        return tf.switch_case(masked_view.get_bucket_index(), branches)

    def with_inputs(self, name: str, inputs: tf.Tensor) -> Step:
        """Returns a step on this replica alone, in which the view `name` has other inputs."""
        views = self.views | {name: self.views[name] | {"inputs": inputs}}
        return replace(self, views=views, replica_mean=_return_local_value, replica_count=1)

    def _run_shared_pass(self) -> None:
        separate_names = [name for item in self.objectives for name in item.get_requirements().separate_views]
        names = [name for name in self.views if name not in separate_names]
        if not names:
            return
        batches = [cast_inputs(self.views[name]["inputs"]) for name in names]
        sizes = [batch.shape[0] or tf.shape(batch)[0] for batch in batches]
        features, logits, self.intermediate_outputs = self.network(tf.concat(batches, 0))
        outputs = map(NetworkOutputs, tf.split(features, sizes), tf.split(logits, sizes), strict=True)
        self.outputs = dict(zip(names, outputs, strict=True))


class Objective(keras.layers.Layer):
    """One term of the training loss.

    A subclass overrides the hooks that it needs. They are listed in the order in which they run.

    Args:
        name: The layer's name.
        **options: The fields of the subclass's `Options`.

    Attributes:
        Options: The settings class of the keyword arguments.
        options: The validated keyword arguments.
        phase: When the objective runs, relative to the others.
        needs_unlabeled: Whether it reads `draw.unlabeled`. The default `get_requirements` reads this attribute.
        needs_pixels: Whether it works on images only. The default `get_requirements` reads this attribute.
        needs_float32: Whether half precision would break it. The default `get_requirements` reads this attribute.
    """

    Options: ClassVar[type[Settings]] = Settings
    phase: ClassVar[Phase] = Phase.AUGMENT
    needs_unlabeled: bool = False
    needs_pixels: bool = False
    needs_float32: bool = False

    def __init__(self, *, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name, dtype="float32")
        self.options: Any = self.Options(**options)
        self.built = True

    def get_requirements(self) -> Requirements:
        """Returns what this objective requires. It can be called as soon as the objective is constructed."""
        return Requirements(
            needs_unlabeled=self.needs_unlabeled, needs_pixels=self.needs_pixels, needs_float32=self.needs_float32
        )

    def attach(self, parts: BuildContext) -> None:
        """Creates the objective's heads and variables, when the model is built."""

    def observe(self, data: Data) -> None:
        """Reads statistics of the whole training set, when the batches are created."""

    def make_views(self, views: Views, draw: RawBatch) -> None:
        """Adds views to `views` or modifies existing ones, in tf.data or on the accelerator."""

    def prepare(self, step: Step) -> None:
        """Modifies `step.views` outside the gradient tape, as a teacher pass or an attack does."""

    def score(self, step: Step) -> Logs:
        """Returns the weighted losses, named `loss/NAME`, and any other values to log."""
        return {}

    def get_replica_averaged_variables(self) -> list[keras.Variable]:
        """Returns the running means that each replica updates from its own batch, and that each step then averages."""
        return []

    def assess(self, embed: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> dict[str, float]:
        """Returns metrics named `held_out_NAME` on held-out `images`, which `embed` maps to features."""
        return {}

    def visualize(self, backbone: keras.Model, images: np.ndarray) -> np.ndarray | None:
        """Returns one image with values in [0, 1] for each of `images`, for the report, or `None`."""
        return None

    def get_warnings(self, logs: Mapping[str, Any]) -> dict[str, str]:
        """Returns warnings about `logs` by kind. Each kind is logged once, in the second half of a stage."""
        return {}

    def notes(self, last_logs: Mapping[str, Any]) -> list[str]:
        """Returns the messages to show when the stage ends."""
        return list(self.get_warnings(last_logs).values())

    def add_state(self, name: str, shape: Sequence[int], value: float) -> keras.Variable:
        """Creates a non-trainable variable that is filled with `value`."""
        return self.add_weight(name=name, shape=shape, initializer=keras.initializers.Constant(value), trainable=False)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.options.model_dump(mode="json")}


def build_views(objectives: Iterable[Objective], raw_batch: RawBatch) -> Views:
    """Returns the views that `objectives` make of `raw_batch`.

    Raises:
        UserError: If two objectives create a view of the same name. Replacing a view counts as modifying it if the
            objective runs after `Phase.AUGMENT`, or if the view has targets and keeps all its fields.
    """
    views: Views = {}
    for objective in objectives:
        previous_views = dict(views)
        objective.make_views(views, raw_batch)
        for name, previous_view in previous_views.items():
            view = views.get(name, previous_view)
            is_modification = len(previous_view) > 1 and previous_view.keys() <= view.keys()
            if view is not previous_view and not is_modification and objective.phase == Phase.AUGMENT:
                raise UserError(
                    f"{type(objective).__name__} creates a view named {name!r}, which another objective has created. "
                    f"Choose a unique name, or assign to views[{name!r}]['inputs'] to modify that view."
                )
    return views


def cast_inputs(batch: tf.Tensor) -> tf.Tensor:
    """Returns texts unchanged, and any other batch as float32."""
    return batch if batch.dtype == tf.string else tf.cast(batch, tf.float32)


def sort_by_phase(objectives: Iterable[Objective]) -> list[Objective]:
    """Returns `objectives` in the order in which they run."""
    return sorted(objectives, key=lambda objective: objective.phase)
