"""Back-translation, which produces a table of paraphrases for UDA before training."""

from tfssl.paraphrasing.back_translation import paraphrase

__all__ = ["paraphrase"]
