from unittest import mock

import numpy as np
from PIL import Image

import tfssl
from tests import helpers
from tfssl.data import decoding
from tfssl.data.readers import dispatch
from tfssl.data.source import RawExamples

SHAPE = (12, 12, 3)


class ImageStream:
    """Items that can be iterated but not indexed."""

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __iter__(self):
        return iter(self.images)


class DecodingTest(helpers.TestCase):
    def test_few_unreadable_files_are_skipped_and_kept(self):
        root = helpers.write_image_directory(self.create_temp_directory())
        (root / "a/empty.jpg").touch()
        (root / "a/zeros.jpg").write_bytes(bytes(100))
        (root / "a/link.jpg").symlink_to(root / "nowhere")
        Image.new("F", (4, 4)).save(root / "a/floats.tif")
        with self.assertLogs("tfssl") as logs:
            data = tfssl.load_data(root)
        self.assertEqual((data.left_out["unusable"], data.input_shape), (4, SHAPE))
        self.assertRegex(" ".join(sorted(logs.output)), "empty.jpg.*floats.tif.*link.jpg.*zeros.jpg")
        self.assertLen(list(root.glob("*/*")), 64)

    def test_many_unreadable_files_are_an_error(self):
        root = helpers.write_image_directory(self.create_temp_directory())
        for index in range(11):
            (root / f"b/empty{index}.png").touch()
        with self.assertRaisesUserError("11 of 71 images"):
            tfssl.load_data(root)

    def test_content_determines_the_format(self):
        root = self.create_temp_directory()
        image = helpers.make_noise(*SHAPE)
        for name in ("a.JPG", "b.png", "no_extension"):
            Image.fromarray(image).save(root / name, "PNG")
        self.assertAllEqual(np.asarray(decoding.load_queries(root, SHAPE).inputs), [image] * 3)

    def test_chunks_keep_images_and_ids_aligned(self):
        images = helpers.make_noise(19, *SHAPE)
        for items in (images, ImageStream(images)):
            with mock.patch.object(decoding, "_STREAM_CHUNK_VALUES", 1):
                chunks = list(decoding.stream_examples(RawExamples(items, [None] * 19, range(19)), SHAPE))
            self.assertEqual([len(chunk.ids) for chunk in chunks], [8, 8, 3])
            decoded = decoding.DecodedExamples.concatenate(chunks)
            self.assertAllEqual(decoded.inputs, images)
            self.assertEqual(decoded.ids.tolist(), list(range(19)))

    def test_images_are_inspected_without_decoding(self):
        root = helpers.write_image_directory(self.create_temp_directory(), count=6)
        with mock.patch.object(Image.Image, "load", side_effect=AssertionError):
            info = decoding.inspect_examples(dispatch.read_source(root).select_split())
        self.assertEqual(info, decoding.ExamplesInfo("images", 6, 6, 3, SHAPE, (12, 12)))

    def test_texts_are_inspected(self):
        info = decoding.inspect_examples(RawExamples(np.array(["a", "b"], object), ["x", None], range(2)))
        self.assertEqual(info, decoding.ExamplesInfo("texts", 2, 1, 1))

    def test_wrong_kind_is_named(self):
        with self.assertRaisesUserError("contains texts, where images are needed"):
            decoding.load_queries(["a text"], SHAPE)
