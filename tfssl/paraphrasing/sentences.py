"""Splits texts into pieces that a sentence-level translation model accepts, by the rules of the UDA paper's code."""

import re

from tfssl.errors import import_extra

_SPLIT_THRESHOLD = 300  # A piece of this many characters is split further.
_SEPARATOR_OFFSETS = {".": 5, ";": 5, ",": 5, " ": 100}  # The offset from which each separator is searched.
_FALLBACK_PIECE_LENGTH = 101
_MIN_PLAUSIBLE_LENGTH = 10


def split_text(text: str) -> list[str]:
    """Returns the sentences of a text, with long sentences split further."""
    # An untrained Punkt tokenizer needs no download, but also splits after some abbreviations.
    tokenizer = import_extra("nltk.tokenize.punkt", "translate").PunktSentenceTokenizer()
    plain_text = " ".join(re.sub(r"<br\s*/?>", " ", text).split())
    return split_long_pieces(tokenizer.tokenize(plain_text))


def split_long_pieces(pieces: list[str]) -> list[str]:
    """Splits long pieces at each separator in turn. A separator stays with the piece on its left."""
    patterns = [rf".{{{offset},}}?{re.escape(separator)}|.+" for separator, offset in _SEPARATOR_OFFSETS.items()]
    for pattern in (*patterns, rf".{{1,{_FALLBACK_PIECE_LENGTH}}}"):
        shorter_pieces: list[str] = []
        for piece in pieces:
            shorter_pieces += re.findall(pattern, piece) if len(piece) >= _SPLIT_THRESHOLD else [piece]
        pieces = shorter_pieces
    return [piece.strip() for piece in pieces if piece.strip()]


def is_plausible(original: str, paraphrase: str) -> bool:
    """Returns whether the lengths are similar, which they usually are not after a failed translation."""
    if min(len(original), len(paraphrase)) < _MIN_PLAUSIBLE_LENGTH:
        return False
    return abs(len(paraphrase) - len(original)) <= len(original) / 2
