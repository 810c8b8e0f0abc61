"""Converts a model to ONNX, and runs the result."""

import functools
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tfssl.errors import UserError, import_extra
from tfssl.serving import onnx_resize
from tfssl.serving.export_spec import ArrayDict
from tfssl.serving.portable_model import PortableModel, Quantization, Runner, make_unsupported_operations_error

TOKEN_DTYPE = tf.int64
_OPSET = 18  # The first with antialiased resizing.
_ERROR_SEVERITY = 3


def convert_model(
    model: PortableModel, quantization: Quantization | None, calibration_batches: Sequence[ArrayDict]
) -> bytes:
    """Returns the content of an `.onnx` file, with each metadata document as a metadata property."""
    tf2onnx = _import_converter()
    try:
        proto, _ = tf2onnx.convert.from_function(model.build_graph_function(), model.input_specs, opset=_OPSET)
    except ValueError as error:
        raise UserError(f"ONNX cannot represent this model: {error}. Choose another `format`.") from error
    unsupported_operations = list(_iter_unsupported_operations(proto.graph))
    if unsupported_operations:
        raise make_unsupported_operations_error("ONNX", unsupported_operations)
    if quantization:
        proto = _quantize_model(proto, quantization, calibration_batches)
    if model.spec.input_shape and all(model.spec.input_shape):
        onnx_resize.add_resizing_input(proto, model.spec.input_shape, model.spec.preprocessing.fit)
    for name, document in model.build_metadata().items():
        proto.metadata_props.add(key=name, value=document)
    return proto.SerializeToString()


def load_runner(content: bytes) -> Runner:
    """Returns a function that runs a converted model in ONNX Runtime."""
    runtime = import_extra("onnxruntime", "onnx")
    errors = runtime.capi.onnxruntime_pybind11_state
    options = runtime.SessionOptions()
    options.log_severity_level = _ERROR_SEVERITY
    try:
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except (errors.InvalidGraph, errors.NotImplemented, errors.Fail) as error:
        raise UserError(f"ONNX Runtime cannot run this model: {error}. Choose another `format`.") from error
    output_names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(output_names, session.run(output_names, inputs), strict=True))


@functools.cache
def _import_converter() -> ModuleType:
    """Imports tf2onnx, and registers the operation of the exact GELU, which it lacks."""
    import_extra("onnxruntime", "onnx")
    tf2onnx = import_extra("tf2onnx", "onnx")
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # `convert_model` reports unsupported operations itself.

    @import_extra("tf2onnx.handler", "onnx").tf_op("Erfc")
    class Erfc:
        @classmethod
        def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
            """Rewrites the node as `1 - Erf`. tf2onnx finds a handler by this name, which gives the first opset."""
            one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
            erf = graph.make_node("Erf", list(node.input))
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])

    return tf2onnx


def _iter_unsupported_operations(graph: Any) -> Iterator[str]:
    """Yields the operations that tf2onnx left unconverted, in a graph and its subgraphs."""
    definitions = import_extra("onnx", "onnx").defs
    for node in graph.node:
        if not definitions.has(node.op_type, _OPSET, node.domain):
            yield node.op_type
        for attribute in node.attribute:
            yield from _iter_unsupported_operations(attribute.g)


def _quantize_model(proto: Any, quantization: Quantization, calibration_batches: Sequence[ArrayDict]) -> Any:
    quantizer = import_extra("onnxruntime.quantization", "onnx")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "quantized.onnx")
        # On x86 CPUs without VNNI, products with full-range int8 weights saturate; `reduce_range` prevents that.
        options = {"per_channel": True, "reduce_range": True}
        if quantization == "dynamic":
            quantizer.quantize_dynamic(proto, path, op_types_to_quantize=["MatMul", "Gather"], **options)
        else:
            reader = SimpleNamespace(get_next=functools.partial(next, iter(calibration_batches), None))
            operations = ["Conv", "MatMul", "Gemm", "Relu", "MaxPool"]
            quantizer.quantize_static(
                proto,
                path,
                reader,
                op_types_to_quantize=operations,
                activation_type=quantizer.QuantType.QUInt8,
                **options,
            )
        return import_extra("onnx", "onnx").load(path)
