import numpy as np
from absl.testing import parameterized

from tests import helpers
from tfssl.data import holdout


def assign_folds(labels, keys, groups=None, clusters=None, is_excluded=None):
    return holdout.assign_folds(
        np.asarray(labels),
        np.array([""] * len(labels) if groups is None else groups, object),
        keys if clusters is None else clusters,
        keys,
        np.zeros(len(labels), bool) if is_excluded is None else is_excluded,
    )


def make_keys(count, seed=0):
    return np.random.default_rng(seed).integers(2**32, size=count)


class HoldoutTest(helpers.TestCase, parameterized.TestCase):
    def test_each_fold_has_a_tenth_to_three_tenths_of_each_class(self):
        class_sizes = np.arange(5, 120)
        labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
        folds = assign_folds(labels, make_keys(len(labels)))
        self.assertAllInSet(folds, range(5))
        for fold in range(5):
            fold_sizes = np.bincount(labels[folds == fold])
            self.assertAllGreaterEqual(fold_sizes / class_sizes, 0.1)
            self.assertAllLessEqual(fold_sizes - np.maximum(0.3 * class_sizes, 2), 0)
            self.assertNear(np.mean(folds == fold), 0.2, 0.02)

    @parameterized.parameters((1, 0), (2, 0), (3, 1), (4, 1), (5, 1))
    def test_tiny_classes(self, class_size, test_count):
        labels = np.repeat([0, 1], [class_size, 50])
        folds = assign_folds(labels, make_keys(len(labels)))[:class_size]
        self.assertEqual(np.sum(folds == 0), test_count)
        self.assertTrue(all(np.any(folds != fold) for fold in range(5)))

    def test_order_does_not_matter(self):
        labels = np.arange(90) % 9
        keys = make_keys(90)
        order = np.random.default_rng(0).permutation(90)
        self.assertAllEqual(assign_folds(labels[order], keys[order]), assign_folds(labels, keys)[order])

    def test_added_labels_move_no_example_of_a_large_class(self):
        labels = np.arange(600) % 2
        keys = make_keys(600)
        self.assertAllEqual(assign_folds(labels, keys)[:300], assign_folds(labels[:300], keys[:300]))

    def test_added_labels_move_few_examples_of_small_classes(self):
        labels = np.arange(3000) % 100
        keys = make_keys(3000)
        has_moved = (assign_folds(labels, keys)[:2000] == 0) != (assign_folds(labels[:2000], keys[:2000]) == 0)
        self.assertLess(has_moved.mean(), 0.02)

    def test_clusters_share_a_fold_and_are_spread_evenly(self):
        clusters = np.arange(4000) // 4
        folds = assign_folds(clusters % 2, make_keys(4000), clusters=clusters).reshape(-1, 4)
        self.assertAllEqual(folds, folds[:, :1].repeat(4, 1))
        self.assertAllClose(np.bincount(folds[:, 0]) / 1000, [0.2] * 5, atol=0.04)

    def test_group_keeps_its_fold_when_its_examples_change(self):
        groups = [f"patient {index // 4}" for index in range(400)]
        folds = assign_folds(np.arange(400) % 2, make_keys(400), groups)
        self.assertAllEqual(folds, folds[::4].repeat(4))
        self.assertAllEqual(folds, assign_folds(np.arange(400) % 2, make_keys(400, seed=1), groups))

    @parameterized.parameters("aabb", "abcd")
    def test_two_groups_of_each_class_are_enough(self, groups):
        labels = np.array([0, 1, 0, 1])
        folds = assign_folds(labels, make_keys(4), list(groups))
        self.assertCountEqual(labels[folds == 0], [0, 1])

    def test_one_group_for_each_class_is_rejected(self):
        with self.assertRaisesUserError("No group can be held out"):
            assign_folds([0, 0, 1, 1], make_keys(4), list("aabb"))

    def test_excluded_examples_are_replaced_in_fold_0(self):
        labels = np.arange(200) % 2
        keys = make_keys(200)
        is_excluded = np.arange(200) < 120
        folds = assign_folds(labels, keys, is_excluded=is_excluded)
        self.assertAllEqual(folds[is_excluded], [holdout.NO_FOLD] * 120)
        self.assertEqual(np.sum(folds == 0), np.sum(assign_folds(labels, keys) == 0))
