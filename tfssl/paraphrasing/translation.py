"""Translation in one direction, with a model of the transformers library."""

import itertools
from collections.abc import Sequence

from tfssl.errors import UserError, import_extra, wrap_download_errors

_BATCH_SIZE = 32
_MODEL_TYPES = ("marian", "fsmt", "t5", "mt5")


class Translator:
    """Samples translations from the full output distribution, without beam search.

    Args:
        name: The Hugging Face Hub name or the directory of a Marian, FSMT or T5 model.
        source_language: The name of the input language, for a T5 model's prompt.
        target_language: The name of the output language, for a T5 model's prompt.

    Raises:
        UserError: If the model cannot be loaded, or is of another type.
    """

    def __init__(self, name: str, source_language: str, target_language: str) -> None:
        transformers = import_extra("transformers", "translate")
        self._torch = import_extra("torch", "translate")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with wrap_download_errors("the translation model", name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            self._model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        model_type = self._model.config.model_type
        if model_type not in _MODEL_TYPES:
            raise UserError(
                f"`forward` and `backward` must be Marian, FSMT or T5 models, but {name} is a {model_type}."
            )
        self._model.to("cuda" if self._torch.cuda.is_available() else "cpu")
        self._prompt = f"Translate {source_language} to {target_language}: " if model_type.endswith("t5") else ""

    def __call__(self, sentences: Sequence[str], temperature: float, seed: int) -> list[str]:
        self._torch.manual_seed(seed)
        order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))  # This minimises padding.
        translations: dict[int, str] = {}
        for indices in itertools.batched(order, _BATCH_SIZE, strict=False):
            prompts = [self._prompt + sentences[index] for index in indices]
            inputs = self._tokenizer(prompts, padding=True, truncation=True, return_tensors="pt").to(self._model.device)
            sampling = {"do_sample": True, "temperature": temperature, "top_k": 0, "num_beams": 1}
            outputs = self._model.generate(**inputs, **sampling, max_new_tokens=2 * inputs["input_ids"].shape[1])
            translations |= zip(indices, self._tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True)
        return [translations[index] for index in range(len(sentences))]
