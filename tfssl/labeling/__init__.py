"""The local page on which a user labels the examples that the model chooses."""

from tfssl.labeling.command import LabelingSummary, label

__all__ = ["LabelingSummary", "label"]
