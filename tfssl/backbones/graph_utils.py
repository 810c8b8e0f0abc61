"""Tracing and cloning of functional Keras models."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import keras

from tfssl.backbones.layers import Tensor

# These keys denote a model's input and output wherever tensors are keyed by layer name.
INPUT = "image"
OUTPUT = "(output)"


class LayerCall(NamedTuple):
    """One call of a layer or an operation in a functional model.

    Attributes:
        layer: The layer or operation.
        source: The name of the layer that produced the first argument, or `INPUT`.
        inputs: The flattened arguments.
        output: The result.
    """

    layer: keras.Operation
    source: str
    inputs: list[Any]
    output: Tensor

    @property
    def input(self) -> Tensor:
        """The first argument."""
        return self.inputs[0]


def iter_leaf_layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """Yields the model's layers, with each nested model replaced by its layers."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from iter_leaf_layers(layer)
        else:
            yield layer


def list_layer_calls(model: keras.Model) -> list[LayerCall]:
    """Returns the model's layer calls in execution order."""
    return trace_layer_calls(model)[1]


def with_intermediate_outputs(model: keras.Model, names: Collection[str]) -> keras.Model:
    """Returns a model on the same layers whose output is a dictionary of `OUTPUT` and the layers in `names`."""
    clone, calls = trace_layer_calls(model)
    tensors = {INPUT: clone.inputs[0], **{call.layer.name: call.output for call in calls}}
    return keras.Model(clone.inputs[0], {OUTPUT: clone.outputs[0], **{name: tensors[name] for name in sorted(names)}})


def clone_with_weights(model: keras.Model, input_shape: Sequence[int] | None = None) -> keras.Model:
    """Returns a copy of the model with variables of its own. `input_shape` fixes a variable input size."""
    inputs = keras.Input(tuple(input_shape)) if input_shape else None
    clone = keras.models.clone_model(model, inputs)
    clone.set_weights(model.get_weights())
    return clone


def clone_uncompiled(model: keras.Model, **clone_options: Any) -> keras.Model:
    """Calls `keras.models.clone_model` without compiling the clone, which would have to deserialize a custom loss."""
    if model.compiled:
        model = keras.Model(model.input, model.output, name=model.name)
    return keras.models.clone_model(model, **clone_options)


def freeze_model(model: keras.Model) -> keras.Model:
    """Makes the model non-trainable, and returns it."""
    model.trainable = False
    return model


def trace_layer_calls(model: keras.Model) -> tuple[keras.Model, list[LayerCall]]:
    """Returns a clone that shares the model's layers, and the clone's layer calls in execution order.

    A layer's own `input` and `output` attributes are not used, because they may belong to another graph.
    """
    calls: list[LayerCall] = []
    producer_names: dict[int, str] = {}

    def record_call(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        output = layer(*args, **kwargs)
        inputs = keras.tree.flatten((args, kwargs))
        calls.append(LayerCall(layer, producer_names.get(id(inputs[0]), INPUT), inputs, output))
        producer_names[id(output)] = layer.name
        return output

    return clone_uncompiled(model, clone_function=lambda layer: layer, call_function=record_call), calls
