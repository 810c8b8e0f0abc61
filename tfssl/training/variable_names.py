"""Names for a model's variables that are the same in every process.

Keras numbers unnamed layers and variables in the order in which a process creates them, so `Variable.path` depends on
what the process has built before. These names depend only on the structure of the model.
"""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import keras

from tfssl.backbones import graph_utils

type NamedVariables = dict[str, keras.Variable]


def get_named_variables(model: keras.Model) -> NamedVariables:
    """Returns `model.weights`, then the variables of the built optimizer, by name.

    Args:
        model: Any compiled Keras model.
    """
    variables = name_variables(model.weights, list_indexed_layers(model, "layers"))
    return variables | name_optimizer_variables(model.optimizer, model.trainable_weights, variables)


def list_indexed_layers(model: keras.Model, prefix: str) -> dict[str, keras.layers.Layer]:
    """Returns the leaf layers of `model` by names such as `PREFIX/3_Conv2D`."""
    layers = graph_utils.iter_leaf_layers(model)
    return {f"{prefix}/{index}_{type(layer).__name__}": layer for index, layer in enumerate(layers)}


def name_variables(
    variables: Sequence[keras.Variable],
    owners: Mapping[str, keras.layers.Layer],
    derived_variables: Iterable[tuple[str, keras.Variable, keras.Variable]] = (),
) -> NamedVariables:
    """Names each variable after the first layer that owns it.

    Args:
        variables: The variables to name. The result keeps their order.
        owners: Layers by name prefix. A variable that none of them owns has no prefix.
        derived_variables: Triples `(prefix, variable, source)` of variables that are named after another one.

    Returns:
        The variables by unique name.
    """
    names: dict[int, str] = {}
    for prefix, layer in owners.items():
        for name, variable in _iter_local_names(layer.variables):
            names.setdefault(id(variable), f"{prefix}/{name}")
    for prefix, variable, source in derived_variables:
        names[id(variable)] = f"{prefix}/{names[id(source)]}"
    for name, variable in _iter_local_names([variable for variable in variables if id(variable) not in names]):
        names[id(variable)] = name
    return {names[id(variable)]: variable for variable in variables}


def name_optimizer_variables(
    optimizer: keras.optimizers.Optimizer, weights: Sequence[keras.Variable], model_variables: NamedVariables
) -> NamedVariables:
    """Returns `optimizer.variables` by names such as `optimizer/iteration` and `optimizer/momentum/WEIGHT_NAME`.

    Args:
        optimizer: An optimizer that was built on `weights`.
        weights: The trainable weights.
        model_variables: The named variables of the model, which include `weights`.
    """
    weight_names = {id(variable): name for name, variable in model_variables.items()}
    # Keras names a slot `WEIGHT_PATH_SLOT`, and creates the slots of one kind in the order of the weights.
    paths = sorted({weight.path.replace("/", "_") for weight in weights}, key=len, reverse=True)
    slot_pattern = re.compile(f"(?:{'|'.join(map(re.escape, paths))})_(.+)")
    occurrences: collections.Counter[str] = collections.Counter()
    variables = {}
    for variable in optimizer.variables:
        slot = slot_pattern.fullmatch(variable.name)
        kind = slot[1] if slot else variable.name
        index = occurrences[kind]
        occurrences[kind] += 1
        name = f"{kind}/{weight_names[id(weights[index])]}" if slot else _add_suffix(kind, index)
        variables[f"optimizer/{name}"] = variable
    return variables


def _iter_local_names(variables: Iterable[keras.Variable]) -> Iterator[tuple[str, keras.Variable]]:
    """Replaces the process-wide number in each variable's name with its number among `variables`."""
    occurrences: collections.Counter[str] = collections.Counter()
    for variable in variables:
        name = re.sub(r"_\d+$", "", variable.name)
        yield _add_suffix(name, occurrences[name]), variable
        occurrences[name] += 1


def _add_suffix(name: str, index: int) -> str:
    return f"{name}_{index}" if index else name
