"""`resolve_config` is pure, so these tests describe the data instead of loading any."""

import dataclasses
import json
from unittest import mock

import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.config import resolver
from tfssl.config.loader import load_user_config
from tfssl.methods.run_info import BackboneInfo, DatasetInfo, DeviceInfo, TextStatistics
from tfssl.objectives import OBJECTIVES

CPU = DeviceInfo()
GPU = DeviceInfo(has_gpu=True, default_precision="mixed_bfloat16")
RANDOM = BackboneInfo()


def describe_data(shape=(12, 12, 3), labels_per_class=10, unlabeled_count=130):
    labels = np.arange(3 * labels_per_class) % 3
    counts = {"labeled": len(labels), "unlabeled": unlabeled_count, "val": 0, "test": 40}
    dataset = DatasetInfo(shape, ["a", "b", "c"], labels, counts)
    if shape:
        return dataclasses.replace(dataset, pixel_statistics=([0] * shape[2], [1] * shape[2]))
    return dataclasses.replace(dataset, text_statistics=TextStatistics(np.array([10]), is_english=True))


IMAGES = describe_data()
TEXTS = describe_data(())


def resolve_settings(settings, dataset=IMAGES, backbone=RANDOM, device=CPU, path=None):
    return resolver.resolve_config(load_user_config(path, settings), dataset, backbone, device)


class ResolverTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        (IMAGES, {}, "rotnet"),
        (describe_data((12, 12, 1)), {}, "uda"),
        (describe_data((8, 12, 3)), {}, "uda"),
        (IMAGES, {"steps": 100_000}, "uda"),
        (IMAGES, {"objectives.uda.threshold": 0.5}, "uda"),
        (describe_data(labels_per_class=26), {"steps": 200}, "supervised_strong"),
        (describe_data(unlabeled_count=0), {}, "supervised_strong"),
        (describe_data(unlabeled_count=0), {"steps": 20}, "supervised"),
        (TEXTS, {}, "uda"),
    )
    def test_default_method_follows_the_data(self, dataset, settings, expected):
        self.assertEqual(resolve_settings(settings, dataset).method, expected)

    def test_trained_backbone_without_unlabeled_data_trains_on_the_labels(self):
        config = resolve_settings({}, describe_data(unlabeled_count=0), BackboneInfo("trained"))
        self.assertEqual(config.method, "supervised_strong")

    @parameterized.parameters(
        ({}, CPU, "float32"),
        ({}, GPU, "mixed_bfloat16"),
        ({"method": "css"}, GPU, "mixed_bfloat16"),
        ({"method": "vat"}, GPU, "float32"),
        ({"objectives.pgd": {}}, GPU, "float32"),
        ({"precision": "float32"}, GPU, "float32"),
    )
    def test_precision_is_the_device_default_except_for_attacks(self, settings, device, expected):
        self.assertEqual(resolve_settings(settings, device=device).precision, expected)

    def test_steps_take_precedence_over_minutes_for_every_default(self):
        config = resolve_settings({"method": "uda", "steps": 100, "minutes": 200})
        self.assertEqual(config, resolve_settings({"method": "uda", "steps": 100}).model_copy(update={"minutes": 200}))

    @parameterized.parameters(({}, 0.3), ({"probability": 0.5}, 0.5))
    def test_another_text_policy_keeps_the_default_probability(self, options, expected):
        config = resolve_settings({"objectives.uda.augment": {"policy": "uniform", **options}}, TEXTS)
        self.assertEqual(config.stages["train"].objectives["uda"]["augment"]["probability"], expected)

    def test_objective_without_options_is_kept(self):
        class Optionless(tfssl.Objective):
            needs_pixels = True

        with mock.patch.dict(OBJECTIVES, optionless=Optionless):
            stage = resolve_settings({"objectives": {"optionless": {}, "uda": False}}).stages["train"]
            self.assertEqual(list(map(type, stage.create_objectives())), [tfssl.Supervised, Optionless])
            self.assertTrue(stage.needs_pixels)

    def test_flips_are_off_where_a_mirror_image_has_another_label(self):
        dataset = dataclasses.replace(IMAGES, is_flip_safe=False)
        self.assertEqual({stage.augment.flip for stage in resolve_settings({}, dataset).stages.values()}, {False})
        self.assertTrue(resolve_settings({"augment.flip": True}, dataset).stages["pretrain"].augment.flip)

    def test_overrides_take_precedence_over_the_stages_of_a_file(self):
        path = self.create_temp_directory() / "config.yaml"
        path.write_text(json.dumps({"steps": 9, "stages": {"train": {"batch_size": 4, "ema": 0.5}}}))
        config = resolve_settings({"batch_size": 6, "minutes": 1, "optimizer": {"name": "sgd"}}, path=path)
        stage = config.stages["train"]
        self.assertIsNone(config.steps)
        self.assertEqual((stage.batch_size, stage.ema, stage.optimizer.weight_decay), (6, 0.5, 5e-4))

    def test_stage_steps_sum_to_the_total(self):
        for steps in np.random.default_rng(0).integers(4, 10_000, 10).tolist():
            stage_steps = resolve_settings({"method": "swwae_all", "steps": steps}).get_stage_steps()
            self.assertEqual(sum(stage_steps.values()), steps)
            self.assertAllGreater(list(stage_steps.values()), 0)

    @parameterized.parameters("rotnet", "css", "swwae_all", "mixmatch", "uda+lorot_e")
    def test_image_method_on_texts_is_rejected_by_name(self, method):
        with self.assertRaisesUserError(f"{method[-7:]} works on images"):
            resolve_settings({"method": method}, TEXTS)

    @parameterized.parameters(
        ({"method": "udda"}, "'udda'.*supervised, supervised_strong, uda"),
        ({"method": "lorot_i+lorot_e"}, "lorot_i and lorot_e conflict"),
        ({"method": "supervised+supervised_strong"}, "conflict"),
        ({"method": "rotnet+uda"}, "rotnet trains in stages"),
        ({"backbone": "other.keras", "backbone_options": {"width": 8}}, "backbone_options"),
        ({"stepz": 1}, "'stepz'.*steps"),
        ({"objectives": {"uda": {"treshold": 1}}}, "'treshold'.*threshold"),
        ({"objectives": {"uda": {"threshold": 2}}}, "uda.threshold"),
        ({"optimizer": {"rate": 1}}, "optimizer: Unknown key 'rate'"),
    )
    def test_invalid_setting_is_named(self, settings, message):
        with self.assertRaisesUserError(message):
            resolve_settings(settings)
