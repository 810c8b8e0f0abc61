"""Distribution alignment on pools whose class frequencies differ from the labels'."""

import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.objectives import label_shift


def load_pool(is_skewed, make_examples=helpers.make_images):
    inputs, labels = make_examples(180, seed=1)
    is_kept = (np.array(labels) == labels[0]) | (np.arange(180) < (12 if is_skewed else 180))
    return tfssl.load_data(make_examples(), [example for example, keep in zip(inputs, is_kept, strict=True) if keep])


def observe_data(data, align="auto"):
    objective = helpers.attach_objective(tfssl.UDA(threshold=0, align=align), 3)
    objective.observe(data)
    return objective


class LabelShiftTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(helpers.make_images, helpers.make_texts)
    def test_only_a_skewed_pool_is_detected(self, make_examples):
        self.assertFalse(label_shift.detect_label_shift(load_pool(False, make_examples)))
        self.assertTrue(label_shift.detect_label_shift(load_pool(True, make_examples)))

    @parameterized.parameters(False, True)
    def test_pseudo_labels_are_balanced_only_on_a_balanced_pool(self, is_skewed):
        objective = observe_data(load_pool(is_skewed))
        logits = helpers.as_float32([[1, 0.5, 0], [1, 0, 0.5], [1, 0, 0]])
        views = {"clean": {"inputs": logits}, "augmented": {"inputs": logits}}
        for _ in range(40):
            counts = helpers.make_logits_step([objective], views).forward()["pseudo_label_counts"]
        self.assertEqual(counts[0] == 3, is_skewed)

    @parameterized.parameters(False, True)
    def test_collapse_warning_needs_a_balanced_pool(self, is_skewed):
        warnings = observe_data(load_pool(is_skewed)).get_warnings({"pseudo_label_counts": [30, 0, 0]})
        self.assertEqual(list(warnings), [] if is_skewed else ["collapsed"])

    @parameterized.parameters(False, True)
    def test_network_with_batch_norm_ignores_only_a_skewed_pool(self, is_skewed):
        objective = tfssl.UDA(align="auto")
        helpers.make_model([tfssl.Supervised(), objective], batch_norm=True)
        objective.observe(load_pool(is_skewed))
        self.assertEqual(objective.get_requirements().needs_unlabeled, not is_skewed)
        self.assertEqual("skewed" in objective.get_warnings({}), is_skewed)

    def test_no_warning_without_unlabeled_examples(self):
        self.assertEmpty(observe_data(tfssl.load_data(helpers.make_images())).get_warnings({"mask_rate": 0}))
