"""Every recipe in configs/ builds, and each kind of stage trains for one step, on synthetic data and small batches."""

import dataclasses

import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.config.loader import load_user_config
from tfssl.engine import model_builder
from tfssl.optimizers.config import Optimizer

RECIPES = sorted(path.relative_to(helpers.ROOT).as_posix() for path in helpers.ROOT.glob("configs/*/*.yaml"))
SMALL_SETTINGS = {"batch_size": 2, "unlabeled_batch_size": 2, "classes": None, "on_device": True}
SMALL_SETTINGS_BY_SUBSTRING = {
    "--backbone=RUN": {"backbone": "alexnet"},
    "bert-": {"backbone": "bag_of_words"},
    "vgg16": {"backbone_options": {"width": 4, "dense": 8}},
    "caffenet": {"backbone_options": {"dense": 8}},
    "method: css": {"episodes": {"way": 2, "query": 2}, "objectives": {"simsiam": {"units": 8}}},
}
DISTINGUISHING_FIELDS = {"objectives", "augment", "frozen", "cache", "top", "accumulate"}
TESTED_STAGES = set()  # Stages that agree in those fields and in their optimizer's name are trained only once.


def create_data(text, config):
    if "bert-" in text or "texts.csv" in text:
        return dataclasses.replace(tfssl.load_data(helpers.make_texts()), paraphrases={"a": ["b"]})
    if "caffenet" in text:
        image_size = 68
    elif config.image_size and config.method != "css":
        image_size = 64
    else:
        image_size = 16
    return tfssl.load_data(helpers.make_images(150, image_size, 5), imbalance=config.imbalance)


def iterate_stage_models(path):
    """Yields each stage's config, model and data, with the recipe's networks and batches reduced in size."""
    text = (helpers.ROOT / path).read_text()
    overrides = next((value for substring, value in SMALL_SETTINGS_BY_SUBSTRING.items() if substring in text), {})
    settings = SMALL_SETTINGS | overrides
    data = create_data(text, load_user_config(helpers.ROOT / path, settings).settings)
    for _, stage, model in helpers.iter_stage_models(data, helpers.ROOT / path, **settings):
        yield stage, model, data


class RecipesTest(helpers.TestCase, parameterized.TestCase):
    def test_first_line_is_the_training_command(self):
        for path in RECIPES:
            self.assertStartsWith((helpers.ROOT / path).read_text(), f"# tfssl train --config={path}")

    def test_paper_recipes_cite_the_reference_score_and_are_marked_as_not_reproduced(self):
        for path in helpers.ROOT.glob("configs/*/paper_*.yaml"):
            header = " ".join(line[2:] for line in path.read_text().splitlines() if line.startswith("#"))
            self.assertRegex(header, "Published.* not been run at full length", path)

    @parameterized.named_parameters((path, path) for path in RECIPES)
    def test_trains_one_step(self, path):
        for stage, model, data in iterate_stage_models(path):
            if "paper_" in path:
                self.assertNotEqual(stage.optimizer.name, Optimizer().name)
            stage_key = repr((stage.model_dump(include=DISTINGUISHING_FIELDS), stage.optimizer.name))
            if stage_key in TESTED_STAGES:
                continue
            model.run_eagerly = True  # One eager step, with its augmentation, is faster than tracing it.
            history = model.fit(
                model_builder.build_stage_dataset(stage, model, data), steps_per_epoch=1, verbose=0
            ).history
            self.assertTrue(np.isfinite(history["loss"][0]))
            self.assertEqual(model.step.numpy(), 1)
            TESTED_STAGES.add(stage_key)
