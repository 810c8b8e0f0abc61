"""Writes and runs a SavedModel, which needs only TensorFlow."""

import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfssl.backbones import inference
from tfssl.backbones.heads import Similarity
from tfssl.data.image_preprocessing import FORMAT_1_PREPROCESSING, FORMAT_1_TRANSFER_PREPROCESSING, ImagePreprocessing
from tfssl.errors import UserError
from tfssl.serving import preprocess
from tfssl.serving.export_spec import ArrayDict, ExportSpec, OutputDict, verify_outputs

type _ServingFunction = Callable[[tf.Tensor], OutputDict]

# TensorFlow expands checkpoint paths as glob patterns and requires UTF-8, so other paths go through a temporary one.
_LITERAL_PATH = re.compile(r"[\w\-./: ]+")


class Predictor:
    """Runs a SavedModel that tfssl exported, or a module from `build_serving_module`.

    Attributes:
        class_names: The names of the classes, or none for a feature extractor.
        similarity: How embeddings are compared with prototypes.
        task: The task of a model from `transfer`, or an empty string.
        preprocessing: The image preprocessing that the model was trained with.
        input_shape: The height, width and channel count, or `()` for texts.
    """

    def __init__(self, path: Path, module: tf.Module | None = None) -> None:
        """Loads the SavedModel at `path`, unless `module` is given; `path` then only names it in messages."""
        self._module = module or load_saved_model(path)
        if not hasattr(self._module, "class_names"):
            raise UserError(f"{path} is a SavedModel, but not one that tfssl exported.")
        self.class_names: list[str] = [name.decode() for name in self._module.class_names.numpy()]
        self.similarity: Similarity = self._module.similarity.numpy().decode()
        self.task: str = self._module.task.numpy().decode() if hasattr(self._module, "task") else ""
        if hasattr(self._module, "preprocessing"):
            self.preprocessing = ImagePreprocessing.model_validate_json(self._module.preprocessing.numpy())
        else:
            self.preprocessing = FORMAT_1_TRANSFER_PREPROCESSING if self.task else FORMAT_1_PREPROCESSING
        self.input_shape: tuple[int, ...] = tuple(self._module.input_shape.numpy().tolist())
        if not all(self.input_shape):
            raise UserError(f"{path} accepts images of any size. Export a model whose input has a fixed size.")

    def __call__(self, inputs: np.ndarray) -> ArrayDict:
        """Returns the outputs of `serving_default` for any number of uint8 images or texts."""
        return inference.apply_in_batches(self._module.serve, inputs)


def build_serving_module(spec: ExportSpec) -> tf.Module:
    """Returns the module that a SavedModel stores. Its functions are traced when they are first used."""
    module = tf.Module()
    compute_outputs, module.weights = spec.build_inference_function()
    module.class_names = tf.Variable(tf.constant(list(spec.class_names), tf.string), trainable=False)
    module.input_shape = tf.Variable([size or 0 for size in spec.input_shape], dtype=tf.int32, trainable=False)
    module.similarity = tf.Variable(spec.similarity, trainable=False)
    module.task = tf.Variable(spec.task, trainable=False)
    module.preprocessing = tf.Variable(spec.preprocessing.model_dump_json(), trainable=False)

    def predict(inputs: tf.Tensor) -> OutputDict:
        return spec.postprocess(compute_outputs(inputs))

    if spec.input_shape:
        module.serve, module.from_bytes = _build_image_functions(predict, spec)
    else:
        module.serve = _build_graph_function(predict, tf.TensorSpec([None], tf.string, "texts"))
        module.from_bytes = None
    return module


def write_saved_model(spec: ExportSpec, path: str | os.PathLike[str]) -> None:
    """Writes a SavedModel into the directory `path`.

    Its `serving_default` signature takes `texts`, or uint8 `images` of any size. For images, the `from_bytes`
    signature takes `encoded` JPEG or PNG files.
    """
    module = build_serving_module(spec)
    signatures = {"serving_default": module.serve}
    if module.from_bytes is not None:
        signatures["from_bytes"] = module.from_bytes
    directory = Path(path).expanduser().absolute()
    if _LITERAL_PATH.fullmatch(directory.as_posix()):
        tf.saved_model.save(module, os.fspath(directory), signatures)
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        tf.saved_model.save(module, os.path.join(temporary_directory, "model"), signatures)
        shutil.copytree(Path(temporary_directory, "model"), directory, dirs_exist_ok=True)


def load_saved_model(path: Path) -> tf.Module:
    """Returns `tf.saved_model.load(path)`, whatever characters the path contains."""
    if _LITERAL_PATH.fullmatch(path.absolute().as_posix()):
        return tf.saved_model.load(os.fspath(path.absolute()))
    with tempfile.TemporaryDirectory() as temporary_directory:
        return tf.saved_model.load(os.fspath(shutil.copytree(path, Path(temporary_directory, "model"))))


def write_and_verify(spec: ExportSpec, path: Path, inputs: np.ndarray) -> tuple[Predictor, float]:
    """Writes and reloads a SavedModel, and returns it with its largest difference from the model on `inputs`."""
    expected = spec.postprocess(spec.compute_expected_outputs(inputs))
    write_saved_model(spec, path)
    predictor = Predictor(path)
    return predictor, verify_outputs(predictor(inputs), expected)


def _build_image_functions(predict: _ServingFunction, spec: ExportSpec) -> tuple[_ServingFunction, _ServingFunction]:
    # Both signatures call this function, so the network is traced and stored once.
    predict_pixels = _build_graph_function(predict, tf.TensorSpec([None, *spec.input_shape], tf.float32, "inputs"))

    def serve(images: tf.Tensor) -> OutputDict:
        return predict_pixels(preprocess.preprocess_images(images, spec.input_shape, spec.preprocessing))

    def from_bytes(encoded: tf.Tensor) -> OutputDict:
        decode = functools.partial(preprocess.preprocess_file, shape=spec.input_shape, preprocessing=spec.preprocessing)
        return predict_pixels(tf.map_fn(decode, encoded, fn_output_signature=tf.TensorSpec(spec.input_shape)))

    return (
        _build_graph_function(serve, tf.TensorSpec([None] * 4, tf.uint8, "images")),
        _build_graph_function(from_bytes, tf.TensorSpec([None], tf.string, "encoded")),
    )


def _build_graph_function(function: _ServingFunction, input_spec: tf.TensorSpec) -> _ServingFunction:
    return tf.function(function, input_signature=[input_spec], autograph=False)
