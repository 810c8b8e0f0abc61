"""Which encoders are candidates for the data, in order of preference."""

import numpy as np

from tfssl.methods.run_info import TextStatistics

DINOV2 = "hf://facebook/dinov2-small"
E5 = "hf://intfloat/e5-small-v2"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
BAG_OF_WORDS = "bag_of_words"

_MAX_SHORT_TEXT_WORDS = 50


def list_text_encoders(texts: TextStatistics) -> list[str]:
    """Returns the candidates. The first is used unless the labels show that another is clearly better.

    The sentence encoders know only English and truncate long texts, so such texts may be better served by LSA
    components of the texts themselves.
    """
    if not texts.is_english:
        return [BAG_OF_WORDS, E5, MINILM]
    if np.median(texts.word_counts) > _MAX_SHORT_TEXT_WORDS:
        return [E5, MINILM, BAG_OF_WORDS]
    return [E5, MINILM]
