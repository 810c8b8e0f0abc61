"""Embeddings from frozen encoders, computed once per example and stored on disk."""

from tfssl.embeddings.cost import choose_image_size, estimate_image_seconds
from tfssl.embeddings.encoder import Encoder

__all__ = ["Encoder", "choose_image_size", "estimate_image_seconds"]
