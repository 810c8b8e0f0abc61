"""A YAML loader that executes no code and has bounded time and memory."""

from typing import Any

import yaml

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30


def load(text: str | bytes) -> Any:
    """Parses one YAML document.

    Raises:
        yaml.YAMLError: If the document is invalid or exceeds a limit. An alias counts as the values it expands to.
    """
    if len(text) > MAX_CHARACTERS:
        raise yaml.YAMLError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
    _check_depth(text)
    _check_expanded_size(yaml.compose(text, yaml.SafeLoader))
    try:
        return yaml.safe_load(text)
    except ValueError as error:  # PyYAML passes on the errors of `int` and `datetime`, as for 2024-13-45.
        raise yaml.YAMLError(f"it contains an invalid number or date ({error}); put it in quotes") from error


def _check_depth(text: str | bytes) -> None:
    """Runs on the event stream, because composing a deeply nested document overflows the stack."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")


def _check_expanded_size(root: yaml.Node | None) -> None:
    nodes: list[yaml.Node] = [root] if root else []
    value_count = 0
    for _ in range(MAX_DEPTH + 2):
        collections = [node for node in nodes if isinstance(node, yaml.CollectionNode)]
        value_count += sum(len(node.value) for node in collections)
        if value_count > MAX_VALUES:
            break
        nodes = [child for node in collections for child in _list_children(node)]
    if nodes:
        raise yaml.YAMLError(f"its aliases expand past the limits of {MAX_VALUES:,} values and {MAX_DEPTH} levels")


def _list_children(node: yaml.CollectionNode) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for key_and_value in node.value for child in key_and_value]
    return node.value
