"""How `load_data` divides examples into splits."""

import shutil

import numpy as np
from absl.testing import parameterized
from PIL import Image

import tfssl
from tests import helpers
from tfssl.data import Imbalance, lazy_images, splits
from tfssl.data.identities import TrainedExamples
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, FORMAT_1_PREPROCESSING


def write_images(directory, seeds, size=(128, 96), quality=95):
    """Writes smooth images that are named by their seed and size. The class is the parity of the seed."""
    for seed in seeds:
        class_directory = directory / "ab"[seed % 2]
        class_directory.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(helpers.make_noise(6, 8, 3, seed=seed)).resize(size, Image.Resampling.BICUBIC)
        image.save(class_directory / f"{seed}_{size[0]}.jpg", quality=quality)
    return directory


def get_test_seeds(data):
    return sorted(int(name.split("/")[-1].split("_")[0]) for name in data.test_ids)


def get_content_set(inputs):
    return set(lazy_images.compute_fingerprints(inputs))


class HoldoutTest(helpers.TestCase):
    def test_demo(self):
        data = tfssl.load_data("demo")
        self.assertEqual(data.counts, {"labeled": 100, "unlabeled": 10_000, "val": 1000, "test": 2000})
        self.assertAllEqual(np.bincount(data.labeled.labels), [10] * 10)
        self.assertAllEqual(data.labeled.inputs, tfssl.load_data("demo", split_version=1).labeled.inputs)

    def test_holdout_does_not_depend_on_seed_or_image_size(self):
        directory = write_images(self.create_temp_directory(), range(40))
        expected = tfssl.load_data(directory).test_ids
        self.assertAllEqual(tfssl.load_data(directory, seed=5, image_size=24).test_ids, expected)

    def test_holdout_of_texts_does_not_depend_on_order_or_case(self):
        texts, labels = helpers.make_texts()
        expected = [text.upper() for text in tfssl.load_data((texts, labels)).test.inputs]
        edited = ([text.upper() for text in texts[::-1]], labels[::-1])
        self.assertCountEqual(tfssl.load_data(edited).test.inputs, expected)

    def test_folds_partition_the_labels(self):
        ids = [tfssl.load_data(helpers.make_images(), fold=fold).test_ids for fold in range(5)]
        self.assertCountEqual(np.concatenate(ids), range(60))

    def test_test_ids_name_the_test_examples(self):
        images, labels = helpers.make_images()
        data = tfssl.load_data((images, labels))
        self.assertAllEqual(images[data.test_ids.astype(int)], data.test.inputs)

    def test_groups_stay_together(self):
        rows = [f"text {index},{index % 2 if index % 3 else ''},patient {index // 6}" for index in range(120)]
        path = self.create_temp_directory() / "labels.csv"
        path.write_text("\n".join(["text,label,group", *rows]))
        data = tfssl.load_data(path)
        test_groups = {int(text[5:]) // 6 for text in data.test.inputs}
        training_groups = {int(text[5:]) // 6 for text in data.training_inputs()}
        self.assertBetween(len(test_groups), 2, 6)
        self.assertEqual(training_groups, set(range(20)) - test_groups)

    def test_holdout_can_be_disabled(self):
        data = tfssl.load_data(helpers.make_images(), holdout=False)
        self.assertIsNone(data.test)
        self.assertAllEqual(data.labeled_ids.astype(int), range(60))

    def test_labeled_groups_join_groups_and_near_duplicates(self):
        rows = ["one,a,x", "two,b,x", "Two!,b,y", "three,a,", "THREE,a,", "four,b,z", "five,a,"]
        path = self.create_temp_directory() / "labels.csv"
        path.write_text("\n".join(["text,label,group", *rows]))
        groups = tfssl.load_data(path, holdout=False).labeled_groups.tolist()
        self.assertEqual([groups.index(group) for group in groups], [0, 0, 0, 3, 3, 5, 6])

    def test_invalid_fold_is_rejected(self):
        with self.assertRaisesUserError("`fold` must be between 0 and 4, but is 5"):
            tfssl.load_data(helpers.make_images(), fold=5)


class LeakTest(helpers.TestCase):
    def test_resized_copies_are_held_out_together(self):
        directory = write_images(self.create_temp_directory(), range(30))
        data = tfssl.load_data(write_images(directory, range(30), (64, 48), quality=80), image_size=32)
        seeds = get_test_seeds(data)
        self.assertEqual(seeds[::2], seeds[1::2])
        self.assertEqual(data.counts["labeled"] + data.counts["test"], 60)

    def test_copies_of_test_images_leave_the_labels_the_pool_and_the_validation_set(self):
        root = self.create_temp_directory()
        data = tfssl.load_data(
            write_images(root / "train", range(10)),
            unlabeled=write_images(root / "pool", range(11, 16), quality=60),
            val=write_images(root / "val", [10, 20, 21], (96, 72)),
            test=write_images(root / "test", range(8, 12), (64, 48)),
        )
        self.assertEqual(data.counts, {"labeled": 8, "unlabeled": 4, "val": 2, "test": 4})
        self.assertEqual(data.left_out["leaked"], 4)

    def test_edited_texts_are_held_out_together(self):
        texts, labels = helpers.make_texts()
        data = tfssl.load_data((texts + [text.upper() for text in texts], labels * 2))
        self.assertNoCommonElements(map(str.lower, data.test.inputs), map(str.lower, data.training_inputs()))
        self.assertEqual(data.left_out["leaked"], 0)

    def test_near_duplicate_changes_only_its_own_entry_in_labels_per_class(self):
        train = helpers.make_texts()
        expected = set(tfssl.load_data(train, test=(["other"], ["good"]), labels_per_class=5).labeled.inputs)
        leaked = min(expected)
        actual = set(tfssl.load_data(train, test=([leaked.upper()], ["good"]), labels_per_class=5).labeled.inputs)
        self.assertEqual(expected - actual, {leaked})
        self.assertLen(actual, 10)

    def test_copy_of_the_labels_as_pool_contains_no_test_example(self):
        root = self.create_temp_directory()
        shutil.copytree(helpers.write_image_directory(root / "labeled"), root / "pool")
        data = tfssl.load_data(root / "labeled", unlabeled=root / "pool")
        self.assertNoCommonElements(get_content_set(data.test.inputs), get_content_set(data.training_inputs()))

    def test_labeled_file_in_the_pool_is_counted_once(self):
        directory = write_images(self.create_temp_directory(), range(12))
        data = tfssl.load_data(directory, unlabeled=directory / "a" / "..")
        self.assertEqual(sum(data.counts.values()), 12)

    def test_labeled_text_in_the_pool_is_counted_once(self):
        texts, labels = helpers.make_texts()
        self.assertEqual(tfssl.load_data((texts[:20], labels[:20]), unlabeled=texts).counts["unlabeled"], 40)

    def test_training_data_as_test_set_is_rejected(self):
        with self.assertRaisesUserError("All the labelled training examples duplicate"):
            tfssl.load_data(helpers.make_images(), test=helpers.make_images())


class TrainedOnTest(helpers.TestCase, parameterized.TestCase):
    def save_and_load(self, trained_on):
        path = self.create_temp_directory() / "identities.npz"
        np.savez(path, **trained_on.to_arrays())
        with np.load(path, allow_pickle=False) as arrays:
            return TrainedExamples.from_arrays(arrays)

    def test_recompressed_training_images_are_not_held_out(self):
        earlier = tfssl.load_data(write_images(self.create_temp_directory(), range(40)))
        directory = write_images(self.create_temp_directory(), range(44), (80, 60), quality=70)
        data = tfssl.load_data(directory, trained_on=self.save_and_load(TrainedExamples.from_data(earlier)))
        self.assertContainsSubset(get_test_seeds(data), [*get_test_seeds(earlier), *range(40, 44)])
        self.assertGreaterEqual(data.counts["test"], 6)

    def test_format_1_fingerprints_are_matched_with_their_own_preprocessing(self):
        directory = write_images(self.create_temp_directory(), range(40))
        earlier = tfssl.load_data(directory, preprocessing=FORMAT_1_PREPROCESSING, split_version=1)
        fingerprints = lazy_images.compute_fingerprints(earlier.labeled.inputs)
        trained_on = TrainedExamples(fingerprints, earlier.input_shape, FORMAT_1_PREPROCESSING)
        data = tfssl.load_data(directory, preprocessing=DEFAULT_PREPROCESSING, trained_on=trained_on)
        self.assertContainsSubset(get_test_seeds(data), get_test_seeds(earlier))

    def test_training_texts_leave_an_explicit_test_set(self):
        texts, labels = helpers.make_texts()
        earlier = tfssl.load_data((texts[:10], labels[:10]), test=helpers.make_texts(seed=1))
        test = ([text.upper() for text in texts[:30]], labels[:30])
        trained_on = self.save_and_load(TrainedExamples.from_data(earlier))
        with self.assertLogs("tfssl", "WARNING"):
            data = tfssl.load_data((texts[30:], labels[30:]), test=test, trained_on=trained_on)
        self.assertAllEqual(data.test.inputs, test[0][10:])
        self.assertEqual(data.left_out["trained_on"], 10)

    def test_identities_of_a_chain_of_runs_accumulate(self):
        first = helpers.make_data()
        second = tfssl.load_data(helpers.make_images(seed=7), test=first.test)
        trained_on = TrainedExamples.from_data(second, TrainedExamples.from_data(first))
        self.assertTrue(trained_on.match_inputs(first.labeled.inputs).all())
        self.assertTrue(trained_on.match_inputs(second.labeled.inputs).all())
        self.assertFalse(trained_on.match_inputs(first.test.inputs).any())


class LabelTest(helpers.TestCase):
    def test_test_examples_of_an_unknown_class_are_left_out(self):
        with self.assertLogs("tfssl", "WARNING") as logs:
            data = tfssl.load_data(helpers.make_images(), test=helpers.make_images(40, classes=4, seed=1))
        self.assertRegex(logs.output[0], "10 of the 40 examples of `test`.*'3'.*ood")
        self.assertEqual((data.counts["test"], len(data.test_ids), data.left_out["unknown_class"]), (30, 30, 10))

    def test_test_set_without_a_known_class_is_rejected(self):
        images, labels = helpers.make_images()
        with self.assertRaisesUserError("No class of `test` .'7'.* is among the training classes"):
            tfssl.load_data((images, labels), test=(255 - images, labels + 7))

    def test_more_labels_join_the_splits_and_replace_earlier_examples(self):
        root = self.create_temp_directory()
        (root / "first.csv").write_text("text,label\none,a\ntwo,b\nthree,\nfour,\nfive,\nsix,b")
        (root / "more.csv").write_text("text,label,split\ntwo,a,train\nthree,c,train\nfour,a,test\nfive,,train")
        data = tfssl.load_data(root / "first.csv", more_labels=[root / "more.csv"])
        labels = {text: data.class_names[label] for text, label in zip(*data.labeled, strict=True)}
        self.assertEqual(labels, {"one": "a", "two": "a", "three": "c", "six": "b"})
        self.assertEqual(data.counts, {"labeled": 4, "unlabeled": 1, "val": 0, "test": 1})

    def test_more_labels_label_a_flat_directory(self):
        directory = write_images(self.create_temp_directory(), range(0, 12, 2)) / "a"
        table = self.create_temp_directory() / "more.csv"
        table.write_text("file,label\n0_128.jpg,x\n2_128.jpg,y")
        data = tfssl.load_data(directory, more_labels=[table])
        self.assertEqual((data.class_names, data.counts["labeled"], data.counts["unlabeled"]), (["x", "y"], 2, 4))

    def test_seed_selects_the_labels(self):
        first, second = (helpers.make_data(labels_per_class=5, seed=seed).labeled for seed in (0, 1))
        self.assertAllEqual(np.bincount(first.labels), [5, 5, 5])
        self.assertNotAllEqual(first.inputs, second.inputs)

    def test_unlabeled_examples_do_not_change_the_sample(self):
        labels = np.arange(30) % 3
        padded = np.stack([labels, np.full(30, -1)], 1).ravel()
        self.assertAllEqual(splits.sample_per_class(padded, 4, seed=0)[::2], splits.sample_per_class(labels, 4, seed=0))

    def test_long_tailed_class_sizes(self):
        expected = [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]
        self.assertAllEqual(Imbalance().compute_class_sizes(5000, 10), expected)
        self.assertEqual(Imbalance().compute_class_sizes(500, 100).sum(), 10_847)

    def test_imbalance_leaves_the_test_set_complete(self):
        data = helpers.make_data(imbalance=Imbalance(kind="step", ratio=0.1))
        self.assertAllEqual(np.bincount(data.labeled.labels), [20, 2, 2])
        self.assertAllEqual(np.bincount(data.test.labels), [10, 10, 10])

    def test_unmatched_paraphrases_are_counted(self):
        texts, labels = helpers.make_texts()
        path = self.create_temp_directory() / "paraphrases.csv"
        path.write_text("\n".join(["text,paraphrase", f"{texts[0]},a", "The film,b", "is great,c"]))
        with self.assertLogs("tfssl", "WARNING") as logs:
            tfssl.load_data((texts, labels), paraphrases=path)
        self.assertRegex(logs.output[0], "2 of the 3 texts .* paraphrases for 1 of the 60")
