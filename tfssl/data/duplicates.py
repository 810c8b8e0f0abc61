"""Finds near-duplicates: resized or recompressed images, and texts that differ in case, spacing or punctuation.

Images are compared by their 16x16 thumbnails. Resizing and compression change mainly the high spatial frequencies,
while two different images also differ in the lowest frequencies, however similar they look. A k-d tree on the lowest
frequencies gives candidate pairs in about `n log n` time, which are then compared in detail.
"""

import functools
import re
import string
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import fft, sparse, spatial

from tfssl.data import image_cache, lazy_images
from tfssl.data.examples import Inputs
from tfssl.data.thumbnails import THUMBNAIL_SIDE

# More similar images than this are a property of the data set, such as a fixed camera, and not copies of one image.
MAX_CLUSTER_SIZE = 24

_CACHE_KEY_PREFIX = b"duplicates-2"  # Change it with any change to the comparison.
_NEIGHBOR_COUNT = 8
_SEARCH_TOLERANCE = 8
_CHUNK_SIZE = 2048
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_CHROMA_WEIGHT = 0.4  # JPEG stores colour less precisely than brightness.
_LOW_BAND_END = 4  # The indices of the discrete cosine transform at which each band ends.
_MID_BAND_END = 8

# Differences are root mean squares on the scale 0..255. Fractions are relative to the same band of the images.
_SEARCH_RADIUS = 4.0
_ROUNDING_DIFFERENCE = 0.5
_MAX_DIFFERENCE = 2.5
_MAX_LOW_BAND_FRACTION = 0.035
_MAX_MID_BAND_FRACTION = 0.25
_MIN_NOISE_TO_LOW_BAND_RATIO = 3
_MAX_SATURATION_FRACTION = 0.01
_MAX_STRETCH = 0.01
_MAX_PEAK_TO_NOISE_RATIO = 8
_MAX_OPPOSITE_FRACTION_BY_NOISE = ((0, 7), (0.03, 0.2))
_MAX_GRADIENT_WEIGHT = 4

_DIGIT_SEPARATOR = re.compile(r"(?<=\d)\W+(?=\d)")


def find_clusters(splits: Sequence[Inputs], fingerprints: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Assigns one cluster id to all the near-duplicates of an example, across splits.

    Args:
        splits: The inputs of each split: images of one shape, or texts.
        fingerprints: `lazy_images.compute_fingerprints` of each split.

    Returns:
        For each split, int64 cluster ids of shape `[example_count]`.
    """
    if splits[0].ndim == 1:
        return [compute_text_keys(texts) for texts in splits]
    all_fingerprints = np.concatenate(fingerprints)

    def compute_clusters() -> np.ndarray:
        thumbnails = np.concatenate([lazy_images.compute_thumbnails(images) for images in splits])
        return cluster_thumbnails(thumbnails, all_fingerprints)

    if any(lazy_images.is_cached(images) for images in splits):
        clusters = image_cache.get_or_compute_array(_CACHE_KEY_PREFIX + all_fingerprints.tobytes(), compute_clusters)
    else:
        clusters = compute_clusters()
    return np.split(clusters, np.cumsum([len(images) for images in splits])[:-1])


def compute_text_keys(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """Returns an int64 hash of each text that does not depend on its case, spacing or punctuation."""
    return lazy_images.compute_fingerprints([_normalize_text(text) for text in texts])


def cluster_thumbnails(thumbnails: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """Assigns one cluster id to all the resized or recompressed copies of an image.

    Args:
        thumbnails: uint8 images of shape `[image_count, 16, 16, channels]`.
        fingerprints: Hashes of shape `[image_count]`. Images with the same hash are always in one cluster.

    Returns:
        int64 cluster ids of shape `[image_count]`.
    """
    _, distinct_indices, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    distinct_count = len(distinct_indices)
    if distinct_count < 2:
        return inverse.astype(np.int64)
    first, second = _find_duplicate_pairs(thumbnails[distinct_indices]).T
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (distinct_count, distinct_count))
    clusters = sparse.csgraph.connected_components(graph, directed=False)[1]
    is_oversized = np.bincount(clusters)[clusters] > MAX_CLUSTER_SIZE
    return np.where(is_oversized, distinct_count + np.arange(distinct_count), clusters).astype(np.int64)[inverse]


def _normalize_text(text: str) -> str:
    """Removes case, spacing and punctuation. A separator between digits is kept, so that 3.5 and 35 differ."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    normalized = _DIGIT_SEPARATOR.sub("\0", folded).translate(_build_deletion_table())
    return normalized or "".join(folded.split())


@functools.cache
def _build_deletion_table() -> dict[int, None]:
    """Returns a `str.translate` table that deletes whitespace, punctuation and invisible formatting characters."""
    characters = [chr(code) for code in range(0x10000)]
    deleted = [character for character in characters if unicodedata.category(character).startswith(("P", "Z", "Cf"))]
    return dict.fromkeys(map(ord, [*deleted, *string.punctuation, *string.whitespace]))


def _split_chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // _CHUNK_SIZE + 1)


def _compute_luma(thumbnails: np.ndarray) -> np.ndarray:
    """Returns the brightness of each pixel, of shape `[image_count, pixel_count]`."""
    image_count, height, width, channel_count = thumbnails.shape
    pixels = thumbnails.reshape(-1, channel_count).astype(np.float32)
    return (pixels @ _LUMA_WEIGHTS if channel_count == 3 else pixels).reshape(image_count, height * width)


@functools.cache
def _build_basis() -> tuple[np.ndarray, np.ndarray]:
    """Returns the cosine basis `[pixel_count, frequency_count]` of both bands, and its squared frequencies.

    It is scaled so that the norm of the coefficients is the root mean square of the pixels that they represent.
    """
    cosines = fft.dct(np.eye(THUMBNAIL_SIDE, dtype=np.float32), norm="ortho")
    squares = np.arange(THUMBNAIL_SIDE, dtype=np.float32) ** 2
    squared_frequencies = np.add.outer(squares, squares).ravel()
    in_bands = squared_frequencies < _MID_BAND_END**2
    return np.kron(cosines, cosines)[:, in_bands] / THUMBNAIL_SIDE, squared_frequencies[in_bands]


@functools.cache
def _build_stretch_derivatives() -> list[np.ndarray]:
    """Returns the matrices that map a spectrum to its derivative under a stretch along each axis.

    Decoding a JPEG file at a reduced scale rounds its size up, which stretches it slightly from its top left corner.
    """
    identity = np.eye(THUMBNAIL_SIDE, dtype=np.float32)
    stretch = np.gradient(identity, axis=1) * np.arange(0.5, THUMBNAIL_SIDE, dtype=np.float32)
    basis = THUMBNAIL_SIDE * _build_basis()[0]
    return [basis.T @ operator @ basis for operator in (np.kron(stretch, identity), np.kron(identity, stretch))]


def _compute_chroma(thumbnails: np.ndarray) -> np.ndarray:
    """Returns each image's mean red and blue less its mean brightness, or no column for grey images."""
    if thumbnails.shape[-1] == 1:
        return np.zeros((len(thumbnails), 0), np.float32)
    pixel_count = THUMBNAIL_SIDE**2
    mean_colors = np.full(pixel_count, 1 / pixel_count, np.float32) @ thumbnails.reshape(-1, pixel_count, 3)
    return mean_colors[:, ::2] - (mean_colors @ _LUMA_WEIGHTS)[:, None]


def _find_duplicate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Returns the indices `[pair_count, 2]` of near-duplicates. Each test is more expensive than the one before it."""
    basis, squared_frequencies = _build_basis()
    chunks = _split_chunks(thumbnails)
    spectra = np.concatenate([_compute_luma(chunk) @ basis for chunk in chunks])
    chroma = np.concatenate([_compute_chroma(chunk) for chunk in chunks])
    signatures = np.hstack([spectra[:, squared_frequencies < _LOW_BAND_END**2], _CHROMA_WEIGHT * chroma])
    saturations = np.linalg.norm(chroma, axis=1)
    duplicate_pairs = []
    for candidates in _split_chunks(_find_candidate_pairs(signatures)):
        first_spectra, second_spectra = spectra[candidates.T]
        is_similar, min_noise = _compare_spectra(first_spectra, second_spectra, saturations[candidates].min(axis=1))
        pairs = candidates[is_similar]
        first_thumbnails, second_thumbnails = thumbnails[pairs.T]
        duplicate_pairs.append(pairs[_compare_pixels(first_thumbnails, second_thumbnails, min_noise[is_similar])])
    return np.concatenate(duplicate_pairs)


def _find_candidate_pairs(signatures: np.ndarray) -> np.ndarray:
    """Returns the distinct pairs `[pair_count, 2]` of each image and its nearest neighbours within the radius."""
    image_count = len(signatures)
    tree = spatial.KDTree(signatures, leafsize=32, balanced_tree=False)
    # An approximate search stays fast when many images are similar, and a copy is far nearer than the other images.
    # Queries in the order of the tree's leaves make better use of the CPU's caches.
    neighbors = tree.query(
        signatures[tree.indices], _NEIGHBOR_COUNT + 1, eps=_SEARCH_TOLERANCE, distance_upper_bound=_SEARCH_RADIUS
    )[1]
    queries = tree.indices[:, None]
    pair_ids = np.minimum(queries, neighbors) * image_count + np.maximum(queries, neighbors)
    is_neighbor = (neighbors < image_count) & (neighbors != queries)
    return np.stack(np.divmod(np.unique(pair_ids[is_neighbor]), image_count), axis=1)


def _compare_spectra(first: np.ndarray, second: np.ndarray, saturations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compares pairs of images in the low and the middle band.

    Returns:
        Whether each pair may be near-duplicates, and the smallest pixel noise that would explain its low band.
    """
    squared_frequencies = _build_basis()[1]
    content = (first + second) / 2
    residuals = _remove_component(first - second, content * squared_frequencies)  # A blur adds the Laplacian.
    in_low_band = squared_frequencies < _LOW_BAND_END**2
    unaligned_low_residual = np.sqrt(residuals**2 @ in_low_band)
    for derivative in _build_stretch_derivatives():
        residuals = _remove_component(residuals, content @ derivative, _MAX_STRETCH)
    low_residual = np.sqrt(residuals**2 @ in_low_band)
    mid_residual = np.sqrt(residuals**2 @ ~in_low_band)
    low_content = np.sqrt(content**2 @ (in_low_band & (squared_frequencies > 0)))
    mid_content = np.sqrt(content**2 @ ~in_low_band)

    is_similar = np.maximum(low_residual, mid_residual) < _MAX_DIFFERENCE
    is_similar &= mid_residual < _MAX_MID_BAND_FRACTION * mid_content
    is_similar &= mid_content > _ROUNDING_DIFFERENCE  # Images without detail are duplicates only if they are equal.
    # Compression clips saturated colours, which changes their brightness.
    low_limit = _MAX_LOW_BAND_FRACTION * low_content + _MAX_SATURATION_FRACTION * saturations
    is_explained = (low_residual < low_limit) | (unaligned_low_residual < _ROUNDING_DIFFERENCE)
    return is_similar, np.where(is_explained, 0, _MIN_NOISE_TO_LOW_BAND_RATIO * unaligned_low_residual)


def _compare_pixels(first: np.ndarray, second: np.ndarray, min_noise: np.ndarray) -> np.ndarray:
    """Returns whether each pair of thumbnails differs by evenly spread noise, and shares its texture."""
    first_luma = _compute_luma(first)
    second_luma = _compute_luma(second)
    differences = first_luma - second_luma
    noise = differences.std(axis=1)
    # A difference that is concentrated in one spot is content, such as a defect.
    is_spread = np.abs(differences).max(axis=1) < _MAX_DIFFERENCE + _MAX_PEAK_TO_NOISE_RATIO * noise
    # Images of one pattern with independent noise have many gradients of opposite signs.
    max_fraction = np.interp(noise, *_MAX_OPPOSITE_FRACTION_BY_NOISE)
    return (noise >= min_noise) & is_spread & (_measure_opposite_gradients(first_luma, second_luma) < max_fraction)


def _remove_component(differences: np.ndarray, directions: np.ndarray, max_factor: float = np.inf) -> np.ndarray:
    """Subtracts from each difference the multiple of its direction that fits best, up to `max_factor`."""
    factors = np.vecdot(differences, directions) / np.vecdot(directions, directions).clip(min=1e-6)
    return differences - factors.clip(-max_factor, max_factor)[:, None] * directions


def _measure_opposite_gradients(first_luma: np.ndarray, second_luma: np.ndarray) -> np.ndarray:
    """Returns the fraction of the gradients whose signs differ in each pair, weighted by the smaller magnitude."""
    first = _compute_gradients(first_luma)
    second = _compute_gradients(second_luma)
    weights = np.minimum(np.abs(first), np.abs(second)).clip(max=_MAX_GRADIENT_WEIGHT)
    return np.vecdot(weights, first * second < 0) / weights.sum(axis=1).clip(min=1e-6)


def _compute_gradients(luma: np.ndarray) -> np.ndarray:
    images = luma.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    gradient_count = THUMBNAIL_SIDE * (THUMBNAIL_SIDE - 1)
    return np.hstack([np.diff(images, axis=axis).reshape(-1, gradient_count) for axis in (1, 2)])
