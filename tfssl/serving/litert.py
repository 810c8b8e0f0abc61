"""Converts a model to LiteRT, and runs the result."""

import io
import re
import tempfile
import warnings
import zipfile
from collections.abc import Sequence

import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from tfssl.errors import UserError
from tfssl.serving.export_spec import ArrayDict
from tfssl.serving.portable_model import PortableModel, Quantization, Runner, make_unsupported_operations_error

TOKEN_DTYPE = tf.int32
_UNSUPPORTED_OPERATION = re.compile(r"'tf\.(\w+)' op is neither a custom op nor a flex op")


def convert_model(
    model: PortableModel, quantization: Quantization | None, calibration_batches: Sequence[ArrayDict]
) -> bytes:
    """Returns the content of a `.tflite` file, with each metadata document appended as a zip archive member."""
    module = tf.Module()
    module.serve = model.build_graph_function()
    module.weights = model.variables
    with tempfile.TemporaryDirectory() as directory:
        tf.saved_model.save(module, directory, module.serve)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        if quantization:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantization == "static":
            converter.representative_dataset = lambda: iter(calibration_batches)
        try:
            with warnings.catch_warnings():
                # The converter's own calibration uses that interpreter.
                warnings.filterwarnings("ignore", r"\s*Warning: tf.lite.Interpreter is deprecated")
                content = io.BytesIO(converter.convert())
        except ConverterError as error:
            operations = _UNSUPPORTED_OPERATION.findall(str(error))
            if operations:
                raise make_unsupported_operations_error("LiteRT", operations) from None
            raise UserError(f"LiteRT cannot convert this model. Choose another `format`.\n{error}"[:1000]) from error
    with zipfile.ZipFile(content, "a") as archive:  # LiteRT's own tools store a model's files in the same way.
        for name, document in model.build_metadata().items():
            archive.writestr(f"{name}.json", document)
    return content.getvalue()


def load_runner(content: bytes) -> Runner:
    """Returns a function that runs a converted model in the LiteRT runtime."""
    from ai_edge_litert.interpreter import Interpreter  # Only this export needs its native libraries.

    run_signature = Interpreter(model_content=content).get_signature_runner()
    return lambda inputs: run_signature(**inputs)
