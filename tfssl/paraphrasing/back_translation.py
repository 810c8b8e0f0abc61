"""Fills a table of paraphrases, and resumes an incomplete one."""

import collections
import itertools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pydantic
from tqdm import tqdm

from tfssl.data import decoding, table_io
from tfssl.data.readers import dispatch
from tfssl.data.readers.table import normalize_text
from tfssl.data.source import TableOptions
from tfssl.errors import UserError
from tfssl.paraphrasing import sentences
from tfssl.paraphrasing.translation import Translator
from tfssl.settings import Settings, translate_validation_errors

type Pair = tuple[str, str]  # A text and its paraphrase.

_COLUMNS = ["text", "paraphrase"]
_CHUNK_CHARACTER_COUNT = 12_000
_SAVE_INTERVAL_SECONDS = 60
_logger = logging.getLogger(__name__)


class BackTranslationOptions(Settings):
    """The settings of `paraphrase`.

    Attributes:
        temperature: The sampling temperature. A higher value gives more varied and less faithful paraphrases. The
            UDA paper uses 0.7 to 0.9.
        copies: The number of paraphrases for each text.
        forward: The Hugging Face Hub name or the directory of the model that translates to the pivot language.
        backward: The model that translates back.
        language: The name of the texts' language, which a T5 model needs.
        through: The name of the pivot language, which a T5 model needs.
        seed: The seed of the sampling.
    """

    temperature: pydantic.PositiveFloat = 0.8
    copies: pydantic.PositiveInt = 1
    forward: str = "Helsinki-NLP/opus-mt-en-fr"
    backward: str = "Helsinki-NLP/opus-mt-fr-en"
    language: str = "English"
    through: str = "French"
    seed: pydantic.NonNegativeInt = 0


def paraphrase(data: Any, output: str | os.PathLike[str] | None = None, preview: int = 5, **options: Any) -> list[Pair]:
    """Back-translates the training texts of `data` into a table for `train(paraphrases=output)`.

    Args:
        data: Any source of texts that `load_data` accepts.
        output: The table to write, in the format that its suffix names. Texts that it already contains are skipped.
            If None, only the first `preview` texts are translated.
        preview: The number of new pairs to return.
        **options: The fields of `BackTranslationOptions`, and those of `TableOptions`, such as `text_column`.

    Returns:
        The first `preview` new pairs of a text and its paraphrase.

    Raises:
        UserError: If an option is invalid, `output` is a file of another kind, or a model cannot be loaded.
    """
    table_values = {name: options.pop(name) for name in TableOptions.model_fields if name in options}
    with translate_validation_errors():
        table = TableOptions(**table_values)
        settings = BackTranslationOptions(**options)
    path = None if output is None else table_io.validate_table_path(output)
    saved_pairs = _read_saved_pairs(path, data, table) if path else []
    texts = list(dict.fromkeys(decoding.load_texts(data, table=table)))
    saved_counts = collections.Counter(normalize_text(text, table) for text, _ in saved_pairs)
    pending_texts = [
        text for copy in range(settings.copies) for text in texts if saved_counts[normalize_text(text, table)] <= copy
    ]
    if path is None:
        return list(_iter_pairs(pending_texts[:preview], settings, first_index=0))
    new_pairs = _iter_pairs(pending_texts, settings, first_index=len(saved_pairs))
    total = len(saved_pairs) + len(pending_texts)
    with tqdm(new_pairs, total=total, initial=len(saved_pairs), unit="text") as progress:
        return _append_pairs(path, saved_pairs, iter(progress), preview, table.encoding)[:preview]


def _read_saved_pairs(path: Path, data: Any, table: TableOptions) -> list[Pair]:
    if not path.exists() or not path.stat().st_size:
        return []
    columns = table_io.read_table(path, TableOptions(encoding=table.encoding)).columns
    data_path = dispatch.get_source_path(data)
    is_input = data_path is not None and data_path.exists() and path.samefile(data_path)
    if is_input or [column.name for column in columns] != _COLUMNS:
        raise UserError(f"{path} exists, and is not a table of paraphrases to resume. Choose another `output`.")
    return list(zip(columns[0].cells, columns[1].cells, strict=True))


def _append_pairs(
    path: Path, saved_pairs: list[Pair], pairs: Iterator[Pair], preview: int, encoding: str | None
) -> list[Pair]:
    """Rewrites the table periodically, and when `pairs` ends or is interrupted. Returns the new pairs."""
    new_pairs: list[Pair] = []
    save_time = time.monotonic()
    try:
        for pair in pairs:
            new_pairs.append(pair)
            if len(new_pairs) <= preview:
                _logger.info("\n  %.200s\n> %.200s", *pair)
            if time.monotonic() - save_time > _SAVE_INTERVAL_SECONDS:
                table_io.write_table(path, _COLUMNS, saved_pairs + new_pairs, encoding)
                save_time = time.monotonic()
    finally:
        if new_pairs:
            table_io.write_table(path, _COLUMNS, saved_pairs + new_pairs, encoding)
    return new_pairs


def _iter_pairs(texts: Sequence[str], options: BackTranslationOptions, first_index: int) -> Iterator[Pair]:
    """Yields each text with its back-translation, or with itself if that is implausible."""
    if not texts:
        return
    forward = Translator(options.forward, options.language, options.through)
    backward = Translator(options.backward, options.through, options.language)
    index = first_index
    for chunk in _iter_chunks(texts):
        seed = options.seed * 2**32 + index
        pieces_by_text = [sentences.split_text(text) for text in chunk]
        pivot_pieces = forward(list(itertools.chain.from_iterable(pieces_by_text)), options.temperature, seed)
        translated_pieces = iter(backward(pivot_pieces, options.temperature, seed))
        for text, pieces in zip(chunk, pieces_by_text, strict=True):
            candidate = " ".join(itertools.islice(translated_pieces, len(pieces)))
            yield text, candidate if sentences.is_plausible(text, candidate) else text
        index += len(chunk)


def _iter_chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    end_offsets = itertools.accumulate(map(len, texts))
    chunk_indices = (offset // _CHUNK_CHARACTER_COUNT for offset in end_offsets)
    for _, members in itertools.groupby(zip(chunk_indices, texts, strict=True), key=lambda member: member[0]):
        yield [text for _, text in members]
