import numpy as np

from tests import helpers
from tests.voc.synthetic_dataset import write_dataset
from tfssl.voc.dataset import read_dataset
from tfssl.voc.samples import VOID

SHAPE = (64, 96, 3)


class AugmentationTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        root = write_dataset(self.create_temp_directory(), 10)
        sample = next(sample for sample in read_dataset(str(root), False).train if list(sample.objects.labels) == [0])
        self.sample = sample._replace(mask=root / f"SegmentationClass/{sample.id}.png")

    def test_boxes_and_masks_move_with_the_image(self):
        for seed in range(20):
            image, objects, mask = self.sample.load_augmented(SHAPE, np.random.default_rng(seed))
            self.assertContainsSubset(np.unique(mask), [0, 1, VOID])
            self.assertTrue((image[mask == 1, 0] > 150).all())
            for box in objects.boxes:
                y, x = np.nonzero(mask == 1)
                self.assertAllClose(box * [96, 64, 96, 64], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=2)

    def test_disabling_the_flip_changes_only_the_mirroring(self):
        flip_rng = np.random.default_rng(0)
        plain_rng = np.random.default_rng(0)
        mirrored_count = 0
        for _ in range(20):
            flipped_mask = self.sample.load_augmented(SHAPE, flip_rng)[2]
            plain_mask = self.sample.load_augmented(SHAPE, plain_rng, flip=False)[2]
            if not np.array_equal(flipped_mask, plain_mask):
                self.assertAllEqual(flipped_mask, plain_mask[:, ::-1])
                mirrored_count += 1
        self.assertBetween(mirrored_count, 5, 15)
