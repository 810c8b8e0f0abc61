"""Describes tfssl's tokenizer layers in the `tokenizer.json` format of Hugging Face's `tokenizers`."""

import json
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfssl.augment import tokenization
from tfssl.backbones import tokenizers

type _Component = dict[str, Any]

UNKNOWN_TOKEN = "[UNK]"
# TensorFlow gives a capital sigma at the end of a word its final form, which the `Lowercase` normaliser does not.
_FINAL_SIGMA_PATTERN = r"(?<=\p{Cased})\x{3a3}(?!\p{Case_Ignorable}*\p{Cased})"


def describe_word_pieces(layer: tokenizers.WordPieces) -> str:
    """Returns the JSON of a tokenizer that gives the token ids of `layer`."""
    tokens = layer.tokens
    model = {
        "type": "WordPiece",
        "unk_token": UNKNOWN_TOKEN,
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": tokenizers.MAX_WORD_LENGTH,
        "vocab": _index_tokens(tokens),
    }
    normalizers = [*_describe_lowercasing(), _describe_replacement(r"\p{Mn}", "")] if layer.lowercase else []
    leading_tokens = ["[CLS]"]
    if layer.prefix and layer.truncation == "right":
        # `Prepend` skips an empty text, so a prefix that truncation cannot remove is a part of the template.
        leading_tokens = [tokens[index] for index in layer(tf.constant([""]))["token_ids"].numpy()[0, :-1]]
    elif layer.prefix:
        normalizers.insert(0, {"type": "Prepend", "prepend": layer.prefix})
    return _describe_tokenizer(
        model,
        normalizers,
        isolated_characters=tokenization.ISOLATED_CHARACTERS,
        leading_tokens=leading_tokens,
        trailing_tokens=["[SEP]"],
        max_length=layer.length,
        truncation=layer.truncation,
        padding_token=tokens[0],
    )


def describe_words(tokens: Sequence[str], max_word_count: int) -> str:
    """Returns the JSON of a tokenizer that gives the words of a `WeightedBag` as indices into `tokens`.

    Each text starts with `UNKNOWN_TOKEN`, which has no weight, so that an empty text is not an empty tensor.
    """
    return _describe_tokenizer(
        {"type": "WordLevel", "unk_token": UNKNOWN_TOKEN, "vocab": _index_tokens(tokens)},
        _describe_lowercasing(),
        isolated_characters=tokenization.ISOLATED_CHARACTERS + tokenization.UNSPACED_CHARACTERS,
        leading_tokens=[UNKNOWN_TOKEN],
        trailing_tokens=[],
        max_length=max_word_count + 1,
        truncation="left",
        padding_token=UNKNOWN_TOKEN,
    )


def _describe_tokenizer(
    model: _Component,
    normalizers: list[_Component],
    *,
    isolated_characters: str,
    leading_tokens: list[str],
    trailing_tokens: list[str],
    max_length: int,
    truncation: tokenizers.Truncation,
    padding_token: str,
) -> str:
    token_ids = model["vocab"]
    cleaning = [
        _describe_replacement(tokenization.SPACE_PATTERN, " "),
        _describe_replacement(tokenization.INVISIBLE_PATTERN, ""),
    ]
    isolation = {
        "type": "Split",
        "pattern": {"Regex": f"[{isolated_characters}]"},
        "behavior": "Isolated",
        "invert": False,
    }
    description: _Component = {
        "version": "1.0",
        "truncation": {
            "direction": truncation.title(),
            "max_length": max_length,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": "BatchLongest",
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": token_ids[padding_token],
            "pad_type_id": 0,
            "pad_token": padding_token,
        },
        "added_tokens": [],  # The layers read "[SEP]" in a text as ordinary characters.
        "normalizer": {"type": "Sequence", "normalizers": normalizers + cleaning},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, isolation]},
        "post_processor": _describe_template(leading_tokens, trailing_tokens, token_ids),
        "decoder": None,
        "model": model,
    }
    return json.dumps(description, indent=1)


def _describe_template(leading_tokens: list[str], trailing_tokens: list[str], token_ids: dict[str, int]) -> _Component:
    leading, trailing = (
        [{"SpecialToken": {"id": token, "type_id": 0}} for token in tokens]
        for tokens in (leading_tokens, trailing_tokens)
    )
    first_text, second_text = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [*leading, first_text, *trailing],
        "pair": [*leading, first_text, second_text, *trailing],
        "special_tokens": {
            token: {"id": token, "ids": [token_ids[token]], "tokens": [token]}
            for token in leading_tokens + trailing_tokens
        },
    }


def _describe_lowercasing() -> list[_Component]:
    final_sigma = _describe_replacement(_FINAL_SIGMA_PATTERN, "\N{GREEK SMALL LETTER FINAL SIGMA}")
    return [final_sigma, {"type": "Lowercase"}, {"type": "NFD"}]


def _describe_replacement(pattern: str, content: str) -> _Component:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _index_tokens(tokens: Sequence[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}
