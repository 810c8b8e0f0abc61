"""Upgrades a config.yaml of an earlier format, by adding the settings that reproduce its behaviour."""

from typing import Any

from tfssl.data.image_preprocessing import FORMAT_1_PREPROCESSING, FORMAT_1_TRANSFER_PREPROCESSING

# A stored config lists every setting, so these keys tell it from a recipe that a user wrote.
_TRAINING_KEYS = {"method", "first_labels", "fold", "imbalance", "paraphrases", "relevance", "snapshots", "stages"}
_TRANSFER_KEYS = {"run", "task", "train_set", "test_set", "rescale"}


def upgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns `settings` in the current format. Anything but a stored config of format 1 is unchanged."""
    if "preprocessing" in settings:
        return settings
    if settings.keys() >= _TRANSFER_KEYS:
        return settings | {"preprocessing": FORMAT_1_TRANSFER_PREPROCESSING.model_dump(), "flip": True}
    if settings.keys() >= _TRAINING_KEYS:
        versions = {"split_version": 1, "reader_version": 1}
        if str(settings.get("backbone")).startswith("hf://"):
            options = settings["backbone_options"] | {"implementation": "keras_hub"}
            settings = settings | {"backbone_options": options}
        # The host sampled every batch, also where the step augmented it.
        stages = {
            name: stage | {"on_device": "augmentation" if stage.get("on_device") else False}
            for name, stage in settings["stages"].items()
        }
        return settings | versions | {"stages": stages} | {"preprocessing": FORMAT_1_PREPROCESSING.model_dump()}
    return settings
