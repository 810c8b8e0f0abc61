"""A frozen encoder that embeds each example only once."""

import abc
import functools
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pydantic
from tqdm import tqdm

from tfssl.backbones import adapter, pretrained_models
from tfssl.backbones.pretrained_models import PretrainedModel
from tfssl.data import lazy_images
from tfssl.embeddings import cost
from tfssl.embeddings.batching import BatchEmbedder
from tfssl.embeddings.model_digest import compute_model_digest
from tfssl.embeddings.store import EmbeddingStore
from tfssl.errors import UserError
from tfssl.settings import translate_validation_errors

_LONG_JOB_SECONDS = 60  # Above this estimate, constant kernels save more time than they cost.


class Encoder(abc.ABC):
    """Embeds images or texts through the on-disk store. Create one with `from_name` or `from_backbone`.

    Attributes:
        name: The name of a pretrained model, with its commit if it is on the Hub; or the name of the Keras model.
        input_shape: `(height, width, channels)`, or `()` for texts.
    """

    name: str
    input_shape: tuple[int | None, ...]
    _embedder: BatchEmbedder | None = None

    @staticmethod
    def from_name(name: str, input_shape: Sequence[int], options: Mapping[str, Any] | None = None) -> Encoder:
        """Creates a pretrained encoder. It reads the model's config files, but not its weights.

        Args:
            name: A name that `tfssl.backbones.pretrained` accepts.
            input_shape: `(height, width, channels)`, or `()` for texts.
            options: Further keyword arguments of `tfssl.backbones.pretrained`.

        Returns:
            An encoder that computes in float32.

        Raises:
            UserError: If the model cannot be found or is not supported, or an option is invalid.
        """
        with translate_validation_errors("backbone_options"):
            model = pydantic.validate_call(pretrained_models.resolve_pretrained)(name, input_shape, **(options or {}))
        return _PretrainedEncoder(model)

    @staticmethod
    def from_backbone(backbone: keras.Model, key: str | None = None) -> Encoder:
        """Creates an encoder from a Keras model.

        Args:
            backbone: A model that `tfssl.backbones.adapt` accepts. Create a new encoder after its weights change.
            key: The `key` of an encoder that computes the same embeddings, to share its stored ones. The default is
                a digest of the model's config and weights.

        Returns:
            An encoder on the same layers as `backbone`.

        Raises:
            UserError: If `adapt` does not accept the model.
        """
        return _BackboneEncoder(adapter.adapt(backbone), key)

    @property
    @abc.abstractmethod
    def key(self) -> str:
        """A hash of everything that determines the embeddings. Computing it does not load the network."""

    @abc.abstractmethod
    def load_backbone(self) -> keras.Model:
        """Returns the Keras model that computes the embeddings. It is loaded once, so do not train it in place."""

    @abc.abstractmethod
    def download(self) -> None:
        """Downloads the weights if they are not cached, and raises `UserError` if that fails."""

    @abc.abstractmethod
    def estimate_seconds(self, inputs: Any) -> float:
        """Returns a deterministic estimate of the time to embed all of `inputs` on two CPU cores."""

    def count_missing(self, inputs: Any) -> int:
        """Returns the number of distinct examples in `inputs` that are not in the store."""
        inputs = self._validate_inputs(inputs)
        fingerprints = np.unique(lazy_images.compute_fingerprints(inputs))
        return len(fingerprints) - sum(
            len(indices) for indices, _ in self._open_store(inputs).iter_embeddings(fingerprints)
        )

    def embed(self, inputs: Any, progress: bool = True) -> np.ndarray:
        """Reads embeddings from the store, and computes and stores the missing ones batch by batch.

        Args:
            inputs: Images in 0..255 of shape `[example_count, *input_shape]`, as an array or a lazy array; or texts.
            progress: Whether to show a progress bar on standard error while embeddings are computed.

        Returns:
            A float32 array of shape `[example_count, feature_count]`.

        Raises:
            UserError: If `inputs` does not match `input_shape`, or the store or the weights cannot be read.
        """
        inputs = self._validate_inputs(inputs)
        if not len(inputs):
            return np.zeros((0, self.load_backbone().output_shape[-1]), np.float32)
        fingerprints = lazy_images.compute_fingerprints(inputs)
        _, first_indices, unique_ids = np.unique(fingerprints, return_index=True, return_inverse=True)
        chunks = self._iter_embeddings(inputs, fingerprints, np.sort(first_indices), progress)
        first_chunk = next(chunks)
        embeddings = np.empty((len(inputs), first_chunk[1].shape[1]), np.float32)
        for indices, values in itertools.chain([first_chunk], chunks):
            embeddings[indices] = values
        source_indices = first_indices[unique_ids]
        is_duplicate = source_indices != np.arange(len(inputs))
        embeddings[is_duplicate] = embeddings[source_indices[is_duplicate]]
        return embeddings

    def _iter_embeddings(
        self, inputs: Any, fingerprints: np.ndarray, indices: np.ndarray, progress: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields chunks of `(indices, embeddings)` that cover `indices`: first the stored ones, then new ones."""
        store = self._open_store(inputs)
        is_missing = np.ones(len(indices), bool)
        for offsets, embeddings in store.iter_embeddings(fingerprints[indices]):
            is_missing[offsets] = False
            yield indices[offsets], embeddings
        missing_indices = indices[is_missing]
        if not len(missing_indices):
            return
        if self._embedder is None:
            seconds = self.estimate_seconds(inputs) * len(missing_indices) / len(inputs)
            self._embedder = BatchEmbedder(self.load_backbone(), use_constant_kernels=seconds > _LONG_JOB_SECONDS)
        batches = self._embedder.iter_embeddings(inputs, missing_indices)
        unit = "image" if self.input_shape else "text"
        with tqdm(
            desc="embedding", total=len(missing_indices), unit=unit, delay=1, mininterval=1, disable=not progress
        ) as bar:
            for batch_indices, embeddings in batches:
                store.write_embeddings(fingerprints[batch_indices], embeddings)
                bar.update(len(batch_indices))
                yield batch_indices, embeddings

    def _open_store(self, inputs: Any) -> EmbeddingStore:
        return EmbeddingStore(f"{self.key}{inputs.shape[1:]}")  # A fingerprint does not cover an image's shape.

    def _validate_inputs(self, inputs: Any) -> Any:
        if not hasattr(inputs, "shape") or not self.input_shape:
            inputs = np.asarray(inputs, None if self.input_shape else object)
        shape = tuple(inputs.shape[1:])
        is_valid = len(shape) == len(self.input_shape) and all(
            expected in (None, size) for expected, size in zip(self.input_shape, shape, strict=True)
        )
        if len(inputs) and not is_valid:
            expected_kind = f"images of shape {self.input_shape}" if self.input_shape else "texts"
            raise UserError(f"`inputs` must be {expected_kind} for {self.name}, but has the shape {inputs.shape}.")
        return inputs


class _PretrainedEncoder(Encoder):
    def __init__(self, model: PretrainedModel) -> None:
        self.name = model.name
        self.input_shape = model.input_shape
        self._model = model
        self._backbone: keras.Model | None = None

    @functools.cached_property
    def key(self) -> str:
        model = self._model
        version = model.repository.compute_version() if model.repository else model.name
        description = (version, model.spec, model.input_shape, model.implementation, "float32")
        return hashlib.sha256(repr(description).encode()).hexdigest()

    def load_backbone(self) -> keras.Model:
        if self._backbone is None:
            global_policy = keras.config.dtype_policy()
            keras.config.set_dtype_policy("float32")
            try:
                self._backbone = self._model.build_backbone()
            finally:
                keras.config.set_dtype_policy(global_policy)
        return self._backbone

    def download(self) -> None:
        if self._model.repository:
            self._model.repository.fetch_weight_files()
        else:
            self.load_backbone()

    def estimate_seconds(self, inputs: Any) -> float:
        return cost.count_pretrained_flops(self._model, inputs) / cost.FLOPS_PER_SECOND


class _BackboneEncoder(Encoder):
    def __init__(self, backbone: keras.Model, key: str | None) -> None:
        self.name = backbone.name
        self.input_shape = tuple(backbone.input_shape[1:])
        self._backbone = backbone
        self._key = key or compute_model_digest(backbone)

    @property
    def key(self) -> str:
        return self._key

    def load_backbone(self) -> keras.Model:
        return self._backbone

    def download(self) -> None:
        pass

    def estimate_seconds(self, inputs: Any) -> float:
        return cost.count_backbone_flops(self._backbone, inputs) / cost.FLOPS_PER_SECOND
