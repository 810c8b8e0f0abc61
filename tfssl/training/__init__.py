"""The model that trains on a sum of objectives, and its input pipeline."""

from tfssl.training.joint_model import JointModel

__all__ = ["JointModel"]
