"""`tfssl.embed`: one feature vector for each example."""

from typing import Any, TypedDict

import numpy as np

from tfssl import files
from tfssl.data.source import TableOptions
from tfssl.engine import error_handling
from tfssl.engine.pool import load_embedded_pool
from tfssl.errors import UserError
from tfssl.settings import translate_validation_errors


class Embeddings(TypedDict):
    """The `ids` of shape `[example_count]`, and the float32 `embeddings` of shape `[example_count, feature_count]`."""

    ids: np.ndarray
    embeddings: np.ndarray


def embed(
    model: files.PathLike,
    data: Any,
    output: files.PathLike | None = None,
    *,
    image_size: int | None = None,
    progress: bool = True,
    **table_options: Any,
) -> Embeddings:
    """Embeds every example of a source, as `tfssl embed` does.

    A pretrained encoder's embeddings go through the on-disk store, where `train`, `suggest` and `label` find them.

    Args:
        model: A pretrained model's name, a run, a SavedModel or a `.keras` file.
        data: Any source that `load_data` accepts. Unreadable images and empty texts are left out.
        output: A new `.npz` file for the two arrays.
        image_size: The side of the images, if the model does not fix it. The default is the one that `train` chooses.
        progress: Whether to show progress bars.
        **table_options: The column names and encoding of a table, as for `load_data`.

    Returns:
        The examples' ids and embeddings.

    Raises:
        UserError: If `output` exists or is no `.npz`, or the model does not take this kind of data.
    """
    path = None if output is None else files.validate_output_path(output, [data])
    if path and path.suffix != ".npz":
        raise UserError(f"`output` must end in .npz, but is {path}.")
    if path and path.exists():
        raise UserError(f"`output` is {path}, which exists already. Choose another path, or delete it.")
    with translate_validation_errors():
        table = TableOptions(**table_options)
    with error_handling.translate_system_errors():
        pool = load_embedded_pool(data, model, image_size, table, all_splits=True, progress=progress)
        result = Embeddings(ids=np.array(pool.examples.ids.tolist()), embeddings=pool.embeddings)
        if path:
            with files.atomic_write(path) as temporary_path:
                np.savez(temporary_path, **result)
    return result
