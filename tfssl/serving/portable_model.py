"""The numeric part of a model, which ONNX and LiteRT can represent, and the metadata that describes the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from tfssl.data.image_preprocessing import BACKGROUND_VALUE, PADDING_VALUE
from tfssl.errors import UserError
from tfssl.serving.export_spec import ArrayDict, ExportSpec, OutputDict, make_sample_inputs
from tfssl.serving.token_inputs import split_text_network

# `static` stores int8 weights and computes in int8 with calibrated ranges. `dynamic` stores int8 weights and
# quantises the input of each matrix product at run time.
type Quantization = Literal["static", "dynamic"]
type Runner = Callable[[ArrayDict], ArrayDict]

_TEXT_INPUTS = ("input_ids", "attention_mask")
_SAMPLE_TOKEN_COUNT = 20
_FIT_RULES = {
    "stretch": "Resize the whole image to width x height.",
    "crop": (
        "For an image of w x h, crop min(w, h * width // height) x min(h, w * height // width) about the centre, "
        "rounding the offsets down, and resize that to width x height."
    ),
    "pad": (
        "Resize an image of w x h to min(width, height * w // h) x min(height, width * h // w), and centre that on "
        f"width x height pixels of the value {PADDING_VALUE}, rounding the offsets down."
    ),
}


@dataclass(frozen=True)
class PortableModel:
    """A function on numeric tensors, with what a user needs to produce those tensors.

    Attributes:
        spec: The model that this was built from.
        compute_outputs: Maps the inputs, in the order of `input_specs`, to the numeric outputs.
        variables: The variables that `compute_outputs` reads.
        input_specs: The names, shapes and data types of the inputs.
        encode_inputs: Maps a batch of uint8 images or of texts to the inputs by name.
        sample_inputs: Images or texts to verify a converted model with.
        tokenizer_json: For a text model, the content of its `tokenizer.json`.
    """

    spec: ExportSpec
    compute_outputs: Callable[..., OutputDict]
    variables: list[tf.Variable]
    input_specs: list[tf.TensorSpec]
    encode_inputs: Callable[[np.ndarray], ArrayDict]
    sample_inputs: np.ndarray
    tokenizer_json: str | None = None

    def build_graph_function(self) -> tf.types.experimental.PolymorphicFunction:
        return tf.function(self.compute_outputs, input_signature=self.input_specs, autograph=False)

    def build_metadata(self) -> dict[str, str]:
        """Returns JSON documents by name: `class_names` and, for images, `preprocessing`."""
        metadata = {"class_names": json.dumps(list(self.spec.class_names))}
        if self.spec.input_shape:
            metadata["preprocessing"] = json.dumps(_describe_preprocessing(self.spec), indent=2)
        return metadata


def build_portable_model(spec: ExportSpec, token_dtype: tf.DType) -> PortableModel:
    """Returns the numeric part of `spec`.

    It takes uint8 `images` of the model's size, or `input_ids` and `attention_mask` of `token_dtype` for texts.
    """
    if not spec.input_shape:
        return _build_text_model(spec, token_dtype)
    compute_outputs, variables = spec.build_inference_function()
    return PortableModel(
        spec,
        compute_outputs=lambda images: compute_outputs(images),
        variables=variables,
        input_specs=[tf.TensorSpec([None, *spec.input_shape], tf.uint8, "images")],
        encode_inputs=lambda images: {"images": images},
        sample_inputs=make_sample_inputs(spec),
    )


def make_unsupported_operations_error(format_name: str, operations: list[str]) -> UserError:
    """Returns the error for a model that uses operations that a format lacks."""
    return UserError(
        f"{format_name} does not support these operations of the model: {', '.join(sorted(set(operations)))}. "
        "Nothing was written. Choose another `format`; a SavedModel supports every model."
    )


def _build_text_model(spec: ExportSpec, token_dtype: tf.DType) -> PortableModel:
    token_inputs, network = split_text_network(spec.network)
    numeric_spec = replace(
        spec, network=network, compute_outputs=lambda result: spec.compute_outputs(result["outputs"])
    )
    compute_numeric_outputs, variables = numeric_spec.build_inference_function()

    def compute_outputs(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> OutputDict:
        inputs = token_inputs.compute_layer_outputs(tf.cast(input_ids, tf.int32), tf.cast(attention_mask, tf.int32))
        return compute_numeric_outputs(keras.tree.flatten(inputs))

    def encode_inputs(texts: np.ndarray) -> ArrayDict:
        tensors = token_inputs.encode_texts(tf.constant(texts))
        return {name: tf.cast(tensor, token_dtype).numpy() for name, tensor in zip(_TEXT_INPUTS, tensors, strict=True)}

    # The fixed sample texts may contain no word of the vocabulary.
    tokens = token_inputs.tokens
    known_text = " ".join(tokens[:: len(tokens) // _SAMPLE_TOKEN_COUNT + 1])
    return PortableModel(
        spec,
        compute_outputs=compute_outputs,
        variables=variables + token_inputs.variables,
        input_specs=[tf.TensorSpec([None, None], token_dtype, name) for name in _TEXT_INPUTS],
        encode_inputs=encode_inputs,
        sample_inputs=np.array([*make_sample_inputs(spec), known_text], object),
        tokenizer_json=token_inputs.tokenizer_json,
    )


def _describe_preprocessing(spec: ExportSpec) -> dict[str, Any]:
    height, width, channel_count = spec.input_shape
    preprocessing = spec.preprocessing
    bit_depth = preprocessing.bit_depth or "the smallest of 8, 10, 12, 14 and 16 that contains the image's values"
    steps = [
        f"For 16-bit samples, take min(255, value >> (bit_depth - 8)), where bit_depth is {bit_depth}.",
        "Apply the EXIF orientation.",
        f"Composite transparent pixels on the value {BACKGROUND_VALUE}.",
        *(["Convert from an embedded ICC profile to sRGB."] if preprocessing.apply_icc_profile else []),
        "Convert to grey as 0.299 R + 0.587 G + 0.114 B." if channel_count == 1 else "Convert to RGB.",
        _FIT_RULES[preprocessing.fit],
        "Resize with an antialiased triangle filter and half-pixel centres: Pillow's Image.Resampling.BILINEAR.",
        "Pass uint8 values in 0..255 of shape [batch, height, width, channels]. The model normalises them.",
    ]
    shape = {"height": height, "width": width, "channels": channel_count}
    return shape | preprocessing.model_dump() | {"interpolation": "bilinear", "antialias": True, "steps": steps}
