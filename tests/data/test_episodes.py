import numpy as np
from absl.testing import parameterized

from tests import helpers
from tfssl.data import ClassSplit, Episodes, class_splits

NAMES = list("abcdefghijkl")


def make_labels(*sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


def resolve_classes(split, names):
    return split.resolve_classes(np.arange(len(names)), names)


class EpisodesTest(helpers.TestCase, parameterized.TestCase):
    def test_samples_distinct_classes_and_images_uniformly(self):
        labels = make_labels(4, 9, 5, 20)
        sizes = Episodes(way=3, shot=1, query=3)
        indices = sizes.sample_indices(sizes.group_indices_by_class(labels), 2000, [1, 2]).numpy()
        self.assertAllEqual(indices, sizes.sample_indices(sizes.group_indices_by_class(labels), 2000, [1, 2]))
        self.assertTrue(
            all(len(set(episode.flat)) == 12 and len(set(labels[episode].flat)) == 3 for episode in indices)
        )
        self.assertAllEqual(labels[indices], labels[indices[..., :1]].repeat(4, -1))
        self.assertAllClose(np.bincount(indices.ravel()) / 2000, 0.75 * 4 / np.bincount(labels)[labels], atol=0.04)

    @parameterized.parameters(
        ({}, [30] * 7, (5, 5, 15)),
        ({}, [6, 7, 30], (3, 3, 3)),
        ({}, [1, 2] + [30] * 10, (5, 5, 15)),
        ({"shot": 5}, [6, 7, 30], (3, 5, 1)),
        ({"query": 4, "way": 2}, [6, 7, 30], (2, 2, 4)),
    )
    def test_default_sizes_shrink_to_fit(self, options, sizes, expected):
        self.assertEqual(
            tuple(Episodes(**options).fit_to_labels(make_labels(*sizes), NAMES).model_dump().values()), expected
        )

    def test_explicit_sizes_must_fit(self):
        for options in ({"shot": 5, "query": 15}, {"way": 5, "shot": 5}):
            with self.assertRaisesUserError("smallest, 'b', has 6 .* way=3, shot=5, query=1"):
                Episodes(**options).fit_to_labels(make_labels(9, 6, 30), NAMES)
        with self.assertRaisesUserError("two classes with two"):
            Episodes().fit_to_labels(make_labels(1, 9), NAMES)


class ClassSplitTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters("cifar_fs", "mini_imagenet")
    def test_benchmark_splits_are_recognised(self, name):
        names = " ".join(class_splits._BENCHMARK_SPLITS[name]).split() + [f"base{i}" for i in range(64)]
        split = resolve_classes(ClassSplit(), names)
        self.assertEqual(split.validation + split.novel, names[:36])
        self.assertEqual([len(split.get_base_classes(names)), len(split.validation), len(split.novel)], [64, 16, 20])

    def test_cub_split(self):
        names = [f"{i + 1:03}.bird" for i in range(200)]
        split = resolve_classes(ClassSplit(split="cub"), names)
        self.assertEqual(
            (split.get_base_classes(names), split.validation, split.novel), (names[::2], names[1::4], names[3::4])
        )

    @parameterized.parameters((3, 0, 0), (5, 0, 2), (10, 2, 2), (80, 8, 8))
    def test_default_list_sizes(self, classes, validation, novel):
        names = [f"c{i}" for i in range(classes)]
        split = resolve_classes(ClassSplit(), names)
        self.assertEqual((len(split.validation), len(split.novel)), (validation, novel))
        self.assertEqual(resolve_classes(split, names), split)

    def test_explicit_lists(self):
        self.assertNoCommonElements(resolve_classes(ClassSplit(novel=NAMES[:2]), NAMES).validation, NAMES[:2])
        with self.assertRaisesUserError("names 'z'"):
            resolve_classes(ClassSplit(novel=["a", "z"]), NAMES)
