"""The settings of `feature_propagation`."""

import pydantic

from tfssl.settings import Settings


class PropagationOptions(Settings):
    """The settings of `feature_propagation`.

    Attributes:
        neighbors: The number of nearest neighbours of each example in the graph.
        smoothing_steps: The number of times that each embedding is averaged with those of its neighbours.
        guard: Whether to fall back on the labels-only head if the labels show no gain from the graph.
        class_names: Whether to use the embeddings of the class names, if the labels agree with them.
    """

    neighbors: pydantic.PositiveInt = 20
    smoothing_steps: pydantic.PositiveInt = 10
    guard: bool = True
    class_names: bool = True
