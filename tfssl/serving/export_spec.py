"""The description of a model that every export format is built from."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfssl.backbones import batch_norm_folding, fused_batch_norm
from tfssl.backbones.adapter import EMBEDDING
from tfssl.backbones.heads import Similarity
from tfssl.data.image_io import DEFAULT_IMAGE_SIZE
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, ImagePreprocessing
from tfssl.errors import UserError

type OutputDict = dict[str, tf.Tensor]
type ArrayDict = dict[str, np.ndarray]

_TOLERANCE = 1e-2
_SAMPLE_IMAGE_COUNT = 4
_SAMPLE_TEXTS = ("", "A few words, to check an export with.", "Déjà vu: 日本語")


@dataclass(frozen=True)
class ExportSpec:
    """A network, with what an export adds before and after it.

    Attributes:
        network: A float32 Keras model on images or texts.
        class_names: The names of the classes, or none for a feature extractor.
        compute_outputs: Maps the network's outputs to the numeric outputs of every format.
        postprocess: Maps those to the SavedModel's outputs, with operations that only TensorFlow can run.
        similarity: How embeddings are compared with prototypes.
        task: The task of a model from `transfer`, or an empty string.
        preprocessing: The image preprocessing that the network was trained with.
    """

    network: keras.Model
    class_names: Sequence[str]
    compute_outputs: Callable[[OutputDict], OutputDict]
    postprocess: Callable[[OutputDict], OutputDict]
    similarity: Similarity = "cosine"
    task: str = ""
    preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING

    @classmethod
    def from_classifier(
        cls,
        classifier: keras.Model,
        class_names: Sequence[str],
        similarity: Similarity = "cosine",
        preprocessing: ImagePreprocessing = DEFAULT_PREPROCESSING,
    ) -> ExportSpec:
        """Describes a model with the layers `pooled_embedding` and, if there are classes, `class_logits`."""
        outputs = {"embedding": classifier.get_layer(EMBEDDING).output}
        if not class_names:
            return cls(keras.Model(classifier.input, outputs), [], dict, dict, similarity, preprocessing=preprocessing)
        network = keras.Model(classifier.input, outputs | {"logits": classifier.get_layer("class_logits").output})
        postprocess = functools.partial(add_label, class_names)
        return cls(network, class_names, compute_probabilities, postprocess, similarity, preprocessing=preprocessing)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The height, width and channel count, or `()` for texts."""
        return self.network.input_shape[1:]

    def build_inference_function(self) -> tuple[Callable[[Any], OutputDict], list[tf.Variable]]:
        """Returns a function from inputs to numeric outputs, with BatchNorm folded, and the variables that it reads."""
        network = fused_batch_norm.with_fused_batch_norm(batch_norm_folding.fold_batch_norm(self.network))
        # oneDNN reorders a constant kernel only once. Matrices gain nothing from that, and can exceed the 2 GB limit
        # of a graph, so they stay variables.
        constants = [(weight, weight.numpy()) for weight in network.weights if weight.ndim != 2]
        variables = [weight.value for weight in network.weights if weight.ndim == 2]

        def compute_outputs(inputs: Any) -> OutputDict:
            with keras.StatelessScope(constants):
                return self.compute_outputs(network(_cast_inputs(inputs, network), training=False))

        return compute_outputs, variables

    def compute_expected_outputs(self, inputs: np.ndarray) -> ArrayDict:
        """Returns the numeric outputs of the unmodified network, which an export is verified against."""
        outputs = self.compute_outputs(self.network(_cast_inputs(tf.constant(inputs), self.network), training=False))
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise UserError(
                "The model's outputs are not finite, so nothing was exported. Set `optimizer.learning_rate` lower."
            )
        return {name: np.asarray(output) for name, output in outputs.items()}


def compute_ood_score(logits: tf.Tensor) -> tf.Tensor:
    """Returns KL(uniform || prediction) in bits, which is high for inputs like the training data."""
    return -tf.reduce_mean(tf.nn.log_softmax(logits), -1) / math.log(2) - math.log2(logits.shape[-1])


def compute_probabilities(outputs: OutputDict) -> OutputDict:
    """Maps `embedding` and `logits` to `embedding`, `probabilities` and `ood_score`."""
    return {
        "embedding": outputs["embedding"],
        "probabilities": tf.nn.softmax(outputs["logits"]),
        "ood_score": compute_ood_score(outputs["logits"]),
    }


def add_label(class_names: Sequence[str], outputs: OutputDict) -> OutputDict:
    """Adds the name of the most probable class as `label`."""
    return outputs | {"label": tf.gather(tf.constant(list(class_names)), tf.argmax(outputs["probabilities"], -1))}


def make_sample_inputs(spec: ExportSpec) -> np.ndarray:
    """Returns a few images or texts to verify an export with."""
    if not spec.input_shape:
        return np.array(_SAMPLE_TEXTS, object)
    shape = [size or DEFAULT_IMAGE_SIZE for size in spec.input_shape]
    return np.random.default_rng(0).integers(0, 256, (_SAMPLE_IMAGE_COUNT, *shape), np.uint8)


def get_main_output(outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the probabilities, or the embedding of a model without classes."""
    return outputs["probabilities" if "probabilities" in outputs else "embedding"]


def verify_outputs(actual: ArrayDict, expected: ArrayDict) -> float:
    """Returns the largest difference in the main output, or raises a `UserError` if rounding cannot explain it."""
    actual_values = get_main_output(actual)
    expected_values = get_main_output(expected)
    largest_difference = float(np.abs(actual_values - expected_values).max())
    if not np.allclose(actual_values, expected_values, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise UserError(
            f"The export's outputs differ from the model's by up to {largest_difference:.3g}, so it was not written. "
            "Check that the backbone is deterministic at inference, or choose another `format`."
        )
    return largest_difference


def _cast_inputs(inputs: Any, network: keras.Model) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.cast(tensor, network.inputs[0].dtype), inputs)
