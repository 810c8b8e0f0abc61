"""Adds an input for images of any size to an ONNX model, and resizes them in the graph as training did."""

from collections.abc import Sequence
from typing import Any

from tfssl.data.image_preprocessing import PADDING_VALUE
from tfssl.errors import import_extra

# Both inputs are optional, so that `images` can declare the model's own size while `original_images` accepts any.
_GRAPH = """
    preprocessing (
        optional(uint8[batch, {height}, {width}, {channels}]) images,
        optional(uint8[batch, height, width, {channels}]) original_images
    ) => (uint8[batch, {height}, {width}, {channels}] pixels) {{
        has_images = OptionalHasElement(images)
        pixels = If(has_images) <
            then_branch = select_images () => (uint8[batch, {height}, {width}, {channels}] selected_images) {{
                selected_images = OptionalGetElement(images)
            }},
            else_branch = resize_images () => (uint8[batch, {height}, {width}, {channels}] fitted_images) {{
                original_bytes = OptionalGetElement(original_images)
                original = Cast <to = 1> (original_bytes)
                original_size = Shape <start = 1, end = 3> (original)
                target_size = Constant <value_ints = [{height}, {width}]> ()
                image_axes = Constant <value_ints = [1, 2]> ()
                {fit}
                rounded = Round(fitted)
                fitted_images = Cast <to = 2> (rounded)
            }}
        >
    }}
"""
# These attributes reproduce Pillow's bilinear filter.
_RESIZE = 'Resize <mode = "linear", antialias = 1, exclude_outside = 1, axes = [1, 2]>'
# The largest size with the ratio of `aspect` that fits within `bounds`, and the margins that centre it there.
_INSCRIBE = """
    reversed_order = Constant <value_ints = [1, 0]> ()
    size_one = Constant <value_int = 1> ()
    size_two = Constant <value_int = 2> ()
    reversed_bounds = Gather({bounds}, reversed_order)
    reversed_aspect = Gather({aspect}, reversed_order)
    size_products = Mul(reversed_bounds, {aspect})
    scaled_size = Div(size_products, reversed_aspect)
    bounded_size = Min(scaled_size, {bounds})
    inner_size = Max(bounded_size, size_one)
    margins = Sub({bounds}, inner_size)
    leading_margins = Div(margins, size_two)
"""
_FIT_NODES = {
    "stretch": f"fitted = {_RESIZE} (original, , , target_size)",
    "crop": f"""
        {_INSCRIBE.format(aspect="target_size", bounds="original_size")}
        crop_ends = Add(leading_margins, inner_size)
        cropped = Slice(original, leading_margins, crop_ends, image_axes)
        fitted = {_RESIZE} (cropped, , , target_size)
    """,
    "pad": f"""
        {_INSCRIBE.format(aspect="original_size", bounds="target_size")}
        resized = {_RESIZE} (original, , , inner_size)
        trailing_margins = Sub(margins, leading_margins)
        all_margins = Concat <axis = 0> (leading_margins, trailing_margins)
        padding_value = Constant <value_float = {PADDING_VALUE}.0> ()
        fitted = Pad(resized, all_margins, padding_value, image_axes)
    """,
}


def add_resizing_input(model: Any, shape: Sequence[int], fit: str) -> None:
    """Replaces the input `images` of a `ModelProto` by the optional inputs `images` and `original_images`.

    The network itself then reads the tensor `pixels`.
    """
    height, width, channels = shape
    text = _GRAPH.format(height=height, width=width, channels=channels, fit=_FIT_NODES[fit])
    preprocessing = import_extra("onnx", "onnx").parser.parse_graph(text)
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["pixels" if name == "images" else name for name in node.input]
    for index, node in enumerate(preprocessing.node):
        graph.node.insert(index, node)
    graph.ClearField("input")
    graph.input.extend(preprocessing.input)
    graph.value_info.extend(preprocessing.output)
