"""Reads a pretrained model's architecture and preprocessing from its config files, and rejects unsupported ones."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tfssl.backbones.model_repository import ModelRepository
from tfssl.backbones.tokenizers import Truncation
from tfssl.errors import UserError

type Pooling = Literal["mean", "max", "class_token", "pooler"]  # `pooler` is BERT's classification output.

DEFAULT_TEXT_LENGTH = 128
DEFAULT_IMAGE_SIZE = 224
_TEXT_MODEL_TYPES = ("bert", "distilbert")
_IMAGE_MODEL_TYPES = ("dinov2", "vit", "deit", "dinov2_with_registers", "dinov3_vit")
_TIMM_FAMILIES = ("resnet", "csp", "dark", "densenet", "mobilenet", "vgg", "efficientnet", "hgnetv2")
_WORDPIECE_TOKENIZERS = r"(Distil)?BertTokenizer(Fast)?|PreTrainedTokenizerFast|TokenizersBackend"
_SPECIAL_TOKENS = {"[UNK]", "[CLS]", "[SEP]"}
_POOLING_MODES: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",  # It differs from the mean by a factor, which the normalization removes.
    "max": "max",
    "max_tokens": "max",
    "cls": "class_token",
    "cls_token": "class_token",
}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_TEXT_ADVICE = "Use a BERT or a DistilBERT such as hf://sentence-transformers/all-MiniLM-L6-v2, or bag_of_words."
_IMAGE_ADVICE = (
    "Use a DINOv2, a ViT or a timm ResNet, such as hf://facebook/dinov2-small or hf://timm/resnet50.a1_in1k."
)


@dataclass(frozen=True)
class TransformerSpec:
    """The hyperparameters of a stack of transformer encoder blocks."""

    model_type: str
    width: int
    block_count: int
    head_count: int
    mlp_width: int
    activation: str
    epsilon: float
    dropout: float
    attention_dropout: float

    def count_flops(self, token_counts: np.ndarray | int) -> float:
        """Returns the floating-point operations of one forward pass over sequences of these lengths."""
        dense_flops = 8 * self.width**2 + 4 * self.width * self.mlp_width
        token_counts = np.asarray(token_counts, float)
        return self.block_count * float(np.sum(token_counts * (dense_flops + 4 * self.width * token_counts)))


@dataclass(frozen=True)
class TextSpec:
    """A text encoder's architecture, tokenization and pooling. `WordPieces` documents the tokenizer's fields."""

    transformer: TransformerSpec
    vocabulary: list[str] = field(repr=False)
    lowercase: bool
    length: int
    truncation: Truncation
    prefix: str
    pooling: Pooling


@dataclass(frozen=True)
class ImageSpec:
    """An image encoder's architecture and preprocessing.

    Attributes:
        architecture: The model type of transformers, or the architecture of timm.
        mean: The mean of each channel, in 0..1.
        std: The standard deviation of each channel, in 0..1.
        image_size: The resolution that its preprocessor outputs.
        patch_size: The side of a transformer's patch, or 1.
        transformer: The blocks of a DINOv2 or a ViT that tfssl builds itself, or `None` if keras-hub is needed.
    """

    architecture: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    image_size: int
    patch_size: int = 1
    transformer: TransformerSpec | None = None


def read_text_spec(
    repository: ModelRepository,
    length: int | None,
    pooling: Literal["mean", "cls"] | None,
    prefix: str | None,
    use_sentence_config: bool,
) -> TextSpec:
    """Reads a text encoder's spec. Arguments that are `None` come from the model's files.

    Without `use_sentence_config`, a sentence encoder is treated as a plain BERT.

    Raises:
        UserError: If the architecture, the tokenizer, the pooling or `length` is not supported.
    """
    with _translate_config_errors(repository):
        config = _read_config(repository)
        _validate_text_architecture(repository, config)
        vocabulary = _read_vocabulary(repository)
        lowercase = "A" not in vocabulary
        modules = []
        if use_sentence_config:
            lowercase = repository.read_json("tokenizer_config.json").get("do_lower_case", lowercase)
            modules = repository.read_json("modules.json")
        if prefix is None:
            prefix = _read_prefix(repository) if use_sentence_config else ""
        max_length = config.get("max_position_embeddings", 512)
        if length is None:
            length = min(_read_sentence_length(repository) if modules else DEFAULT_TEXT_LENGTH, max_length)
        if not 2 < length <= max_length:
            raise UserError(
                f"`length` must be between 3 and {max_length} tokens for {repository.name}, but is {length}."
            )
        return TextSpec(
            transformer=_create_transformer_spec(config),
            vocabulary=vocabulary,
            lowercase=lowercase,
            length=length,
            truncation="right" if modules or prefix else "left",
            prefix=prefix,
            pooling=_resolve_pooling(repository, modules, pooling),
        )


def read_image_spec(repository: ModelRepository) -> ImageSpec:
    """Reads an image encoder's spec.

    Raises:
        UserError: If the architecture is not supported, or the model does not state its preprocessing.
    """
    with _translate_config_errors(repository):
        config = _read_config(repository)
        architecture = _get_architecture(config)
        if "vocab_size" in config:
            raise UserError(f"{repository.name} accepts texts, but the data is images. {_IMAGE_ADVICE}")
        if "pretrained_cfg" in config and architecture.startswith(_TIMM_FAMILIES):
            timm_config = config["pretrained_cfg"]
            image_size = timm_config.get("input_size", [DEFAULT_IMAGE_SIZE])[-1]
            return ImageSpec(architecture, tuple(timm_config["mean"]), tuple(timm_config["std"]), image_size)
        if architecture not in _IMAGE_MODEL_TYPES:
            raise UserError(f"{repository.name} has the unsupported architecture {architecture!r}. {_IMAGE_ADVICE}")
        mean, std, image_size = _read_image_preprocessing(repository)
        is_built_in = architecture in ("dinov2", "vit") and _has_standard_blocks(config)
        transformer = _create_transformer_spec(config) if is_built_in else None
        return ImageSpec(architecture, mean, std, image_size, config["patch_size"], transformer)


@contextlib.contextmanager
def _translate_config_errors(repository: ModelRepository) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"The config files of {repository.name} have a missing or invalid value: {error!r}.") from error


def _read_config(repository: ModelRepository) -> dict[str, Any]:
    config = repository.read_json("config.json")
    if not _get_architecture(config):
        raise UserError(f"{repository.name} has no config.json in the format of transformers or timm.")
    if config.get("model_type") == "distilbert":
        return {_DISTILBERT_KEYS.get(key, key): value for key, value in config.items()}
    return config


def _get_architecture(config: dict[str, Any]) -> str:
    return config.get("architecture") or config.get("model_type", "")


def _has_standard_blocks(config: dict[str, Any]) -> bool:
    return (
        config.get("hidden_act", "gelu") in ("gelu", "relu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("qkv_bias", True)
        and not config.get("use_swiglu_ffn")
        and not config.get("is_decoder")
    )


def _create_transformer_spec(config: dict[str, Any]) -> TransformerSpec:
    width = config["hidden_size"]
    return TransformerSpec(
        model_type=config["model_type"],
        width=width,
        block_count=config["num_hidden_layers"],
        head_count=config["num_attention_heads"],
        mlp_width=int(width * config["mlp_ratio"]) if "mlp_ratio" in config else config["intermediate_size"],
        activation=config.get("hidden_act", "gelu"),
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=config.get("hidden_dropout_prob", 0.0),
        attention_dropout=config.get("attention_probs_dropout_prob", 0.0),
    )


def _validate_text_architecture(repository: ModelRepository, config: dict[str, Any]) -> None:
    architecture = _get_architecture(config)
    if "pretrained_cfg" in config or architecture in _IMAGE_MODEL_TYPES:
        raise UserError(f"{repository.name} accepts images, but the data is texts. {_TEXT_ADVICE}")
    if architecture not in _TEXT_MODEL_TYPES:
        raise UserError(f"{repository.name} has the unsupported architecture {architecture!r}. {_TEXT_ADVICE}")
    if not _has_standard_blocks(config):
        raise UserError(
            f"{repository.name} is not a bidirectional encoder with absolute positions and GELU or ReLU. {_TEXT_ADVICE}"
        )


def _read_vocabulary(repository: ModelRepository) -> list[str]:
    tokenizer_kind = repository.read_json("tokenizer_config.json").get("tokenizer_class") or "BertTokenizer"
    vocabulary = repository.read_text("vocab.txt").removesuffix("\n").split("\n")
    is_wordpiece = re.fullmatch(_WORDPIECE_TOKENIZERS, tokenizer_kind) is not None
    if vocabulary == [""]:
        tokenizer_model = repository.read_json("tokenizer.json").get("model")
        if not tokenizer_model:
            raise UserError(f"{repository.name} has neither vocab.txt nor tokenizer.json. Save its tokenizer there.")
        if tokenizer_model.get("type") != "WordPiece" and "max_input_chars_per_word" not in tokenizer_model:
            is_wordpiece = False
            tokenizer_kind = tokenizer_model.get("type", "SentencePiece")
        else:
            vocabulary = sorted(tokenizer_model["vocab"], key=tokenizer_model["vocab"].get)
    if not (is_wordpiece and _SPECIAL_TOKENS.issubset(vocabulary)):
        raise UserError(
            f"{repository.name} has the tokenizer {tokenizer_kind}, but only WordPiece with [CLS], [SEP] and [UNK] is "
            f"supported. {_TEXT_ADVICE}"
        )
    return vocabulary


def _read_prefix(repository: ModelRepository) -> str:
    """Returns the model's default prompt. The E5 models state theirs only in the model card."""
    config = repository.read_json("config_sentence_transformers.json")
    if config.get("default_prompt_name"):
        return config["prompts"][config["default_prompt_name"]]
    has_e5_name = re.search(r"\be5-(small|base|large)\b", repository.short_name)
    if has_e5_name or 'should start with "query: "' in repository.read_text("README.md"):
        return "query: "
    return ""


def _read_sentence_length(repository: ModelRepository) -> int:
    length = repository.read_json("sentence_bert_config.json").get("max_seq_length")
    return length or int(repository.read_json("tokenizer_config.json").get("model_max_length", DEFAULT_TEXT_LENGTH))


def _resolve_pooling(repository: ModelRepository, modules: list[dict[str, str]], requested: str | None) -> Pooling:
    if requested == "cls":
        return "pooler"
    if requested == "mean" or not modules:
        return "mean"
    paths = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    config = repository.read_json(f"{paths['Pooling']}/config.json") if "Pooling" in paths else {}
    modes = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
    modes += np.ravel(config.get("pooling_mode", [])).tolist()
    extra_modules = sorted(paths.keys() - {"Transformer", "Pooling", "Normalize"})
    if extra_modules or len(modes) != 1 or modes[0] not in _POOLING_MODES:
        raise UserError(
            f"{repository.name} computes its embedding with {' and '.join(modes + extra_modules) or 'no pooling'}, "
            "which is not supported. Set `backbone_options.pooling=mean` to average its tokens instead."
        )
    return _POOLING_MODES[modes[0]]


def _read_image_preprocessing(repository: ModelRepository) -> tuple[tuple[float, ...], tuple[float, ...], int]:
    config = repository.read_json("preprocessor_config.json")
    if not config:
        raise UserError(f"{repository.name} has no preprocessor_config.json. Save its image processor there.")
    size = config.get("size", DEFAULT_IMAGE_SIZE)
    if config.get("do_center_crop"):
        size = config.get("crop_size", size)
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    if not config.get("do_normalize", True):
        return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), size
    return tuple(config["image_mean"]), tuple(config["image_std"]), size
