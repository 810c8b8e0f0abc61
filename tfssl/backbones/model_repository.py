"""The files of a pretrained model, in a local directory or at one commit of the Hugging Face Hub."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfssl.errors import UserError, import_extra, wrap_download_errors

HUB_PREFIX = "hf://"
_METADATA_PATTERNS = [
    "config.json",
    "preprocessor_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "vocab.txt",
    "modules.json",
    "*Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "README.md",
]
_WEIGHT_PATTERNS = ["model.safetensors", "model-*-of-*.safetensors"]
_SHARD_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class ModelRepository:
    """A model in the file layout of transformers, sentence-transformers or timm.

    Attributes:
        directory: The directory that contains its files. For a Hub model, the weights arrive on first use.
        repository_id: `OWNER/MODEL`, or `None` for a local directory.
        commit: The commit hash of a Hub model.
    """

    directory: Path
    repository_id: str | None = None
    commit: str | None = None

    @property
    def name(self) -> str:
        """The name that always denotes these files: `hf://OWNER/MODEL@COMMIT`, or an absolute path."""
        return f"{HUB_PREFIX}{self.repository_id}@{self.commit}" if self.repository_id else str(self.directory)

    @property
    def short_name(self) -> str:
        """The model's name without its owner or its parent directory."""
        return Path(self.repository_id or self.directory).name

    def read_text(self, file_name: str) -> str:
        """Returns the content of a file, or an empty string if the model has no such file."""
        path = self.directory / file_name
        try:
            return path.read_text("utf-8") if path.is_file() else ""
        except (OSError, UnicodeDecodeError) as error:
            raise UserError(f"Cannot read {file_name} of {self.name}: {error}") from error

    def read_json(self, file_name: str) -> Any:
        """Returns the parsed content of a file, or an empty dictionary if the model has no such file."""
        try:
            return json.loads(self.read_text(file_name) or "{}")
        except json.JSONDecodeError as error:
            raise UserError(f"{file_name} of {self.name} is not valid JSON: {error}") from error

    def fetch_weight_files(self) -> list[Path]:
        """Returns the safetensors files, and downloads those that are not cached."""
        if self.repository_id and not (self.directory / _WEIGHT_PATTERNS[0]).is_file():
            with wrap_download_errors("the weights of", self.name):
                import_extra("huggingface_hub", "hub").snapshot_download(
                    self.repository_id, revision=self.commit, allow_patterns=[*_WEIGHT_PATTERNS, _SHARD_INDEX]
                )
        paths = self._find_files(_WEIGHT_PATTERNS)
        if not paths:
            raise UserError(
                f"{self.name} has no model.safetensors, and no other weight format is read. Save the model with "
                "save_pretrained() of transformers, and set `backbone` to that directory."
            )
        return paths

    def compute_version(self) -> str:
        """Returns a string that changes whenever the files do: the commit, or a digest of a directory's files."""
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        for path in self._find_files(_METADATA_PATTERNS) + self.fetch_weight_files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _find_files(self, patterns: list[str]) -> list[Path]:
        return [path for pattern in patterns for path in sorted(self.directory.glob(pattern))]


def is_model_directory(name: str) -> bool:
    """Returns whether `name` is a directory with a pretrained model, as opposed to a run directory."""
    directory = Path(name).expanduser()
    try:
        return (directory / "config.json").is_file() and not (directory / "run.json").exists()
    except OSError:
        return False


def open_repository(name: str) -> ModelRepository:
    """Opens a directory, or resolves `hf://OWNER/MODEL[@REVISION]` and downloads its metadata but not its weights."""
    if not name.startswith(HUB_PREFIX):
        return ModelRepository(Path(name).expanduser().resolve())
    match = re.fullmatch(rf"{HUB_PREFIX}([\w.-]+(?:/[\w.-]+)?)/?(?:@(.+))?", name)
    if not match:
        raise UserError(
            f"`backbone` must have the form hf://OWNER/MODEL or hf://OWNER/MODEL@REVISION, but is {name!r}."
        )
    repository_id, revision = match.groups()
    hub = import_extra("huggingface_hub", "hub")
    hub_utils = import_extra("huggingface_hub.utils", "hub")
    with wrap_download_errors("the backbone", name), hub_utils.disable_progress_bars():
        directory = Path(hub.snapshot_download(repository_id, revision=revision, allow_patterns=_METADATA_PATTERNS))
    return ModelRepository(directory, repository_id, commit=directory.name)
