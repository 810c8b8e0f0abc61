"""Loads files or arrays as labelled, unlabelled, validation and test examples."""

from tfssl.data.class_splits import ClassSplit
from tfssl.data.decoding import load_queries
from tfssl.data.episodes import Episodes
from tfssl.data.examples import UNLABELED, Data, Examples
from tfssl.data.load import load_data
from tfssl.data.splits import Imbalance

__all__ = ["UNLABELED", "ClassSplit", "Data", "Episodes", "Examples", "Imbalance", "load_data", "load_queries"]
