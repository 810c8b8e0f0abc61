"""A method is a sequence of training stages. A new method needs a function and an entry in `METHODS`."""

from tfssl.methods.heuristics import DefaultsContext
from tfssl.methods.registry import METHODS, Method
from tfssl.methods.stage_config import StageConfig

__all__ = ["METHODS", "DefaultsContext", "Method", "StageConfig"]
