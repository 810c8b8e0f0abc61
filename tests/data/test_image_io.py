"""Image files, as cameras and editors save them, decode to the same pixels as clean ones."""

import io
from unittest import mock

import numpy as np
from absl.testing import parameterized
from PIL import Image, ImageCms, ImageOps

from tests import helpers, image_files
from tests.image_files import encode_exif, encode_image, encode_png, make_smooth_image
from tfssl.data import image_io
from tfssl.data.image_preprocessing import FORMAT_1_PREPROCESSING, ImagePreprocessing

SHAPE = (12, 12, 3)
XMP_ORIENTATION = b'<rdf:Description tiff:Orientation="3"/>'


def decode_file(content, shape=SHAPE, **settings):
    return image_io.preprocess_file(io.BytesIO(content), shape, ImagePreprocessing(**settings))[0].astype(int)


class FormatTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ("JPEG", "CMYK"),
        ("JPEG", "RGB"),
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("TIFF", "RGB"),
        ("BMP", "RGBA"),
        ("WEBP", "RGB"),
        ("PPM", "RGB"),
        ("AVIF", "RGB"),
        ("HEIF", "RGB"),
    )
    def test_format_gives_the_pixels_of_a_png(self, format, mode):
        image = make_smooth_image(150, 100)
        expected = decode_file(encode_image(image, "PNG"))
        self.assertAllClose(decode_file(encode_image(image.convert(mode), format)), expected, atol=12)

    def test_gif_gives_its_first_frame(self):
        image = make_smooth_image()
        animation = encode_image(image, "GIF", save_all=True, append_images=[image.rotate(180)])
        self.assertAllClose(decode_file(animation), decode_file(encode_image(image, "PNG")), atol=15)

    def test_downscaled_jpeg_is_close_to_the_fully_decoded_one(self):
        for size in np.random.default_rng(0).integers(60, 400, (20, 2)).tolist():
            content = encode_image(make_smooth_image(*size), "JPEG")
            expected = Image.open(io.BytesIO(content)).resize((24, 24), Image.Resampling.BILINEAR)
            self.assertLess(np.abs(decode_file(content, (24, 24, 3)) - np.asarray(expected)).mean(), 4)

    def test_too_many_pixels_are_rejected(self):
        with mock.patch.object(image_io, "MAX_PIXELS", 999), self.assertRaisesRegex(ValueError, "the limit is 999"):
            decode_file(encode_image(make_smooth_image(), "PNG"))


class FitTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters((0, 0), (0, -1), (-1, 0), (-1, -1))
    def test_default_keeps_every_corner(self, row, column):
        for height, width in ((36, 120), (120, 36)):
            pixels = np.zeros((12, 12), np.uint8)
            pixels[row, column] = 255
            image = Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)
            self.assertGreater(decode_file(encode_image(image, "PNG"))[row, column, 0], 150)

    def test_pad_keeps_the_aspect_ratio(self):
        pixels = decode_file(encode_image(Image.new("L", (90, 30), 7), "PNG"), fit="pad")
        self.assertAllEqual(pixels[:, 0, 0], [128] * 4 + [7] * 4 + [128] * 4)

    def test_crop_keeps_the_centre(self):
        pixels = helpers.make_noise(12, 36, 3)
        self.assertAllEqual(decode_file(encode_image(Image.fromarray(pixels), "PNG"), fit="crop"), pixels[:, 12:24])


class OrientationTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters("JPEG", "PNG", "WEBP", "TIFF")
    def test_every_orientation_matches_pillow(self, format):
        for orientation in range(1, 9):
            content = encode_image(make_smooth_image(30, 20), format, exif=encode_exif(orientation))
            expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            self.assertAllEqual(decode_file(content), decode_file(encode_image(expected, "PNG")))
            self.assertEqual(image_io.read_header(io.BytesIO(content)), (expected.height, expected.width, 3))

    @parameterized.parameters((2, 3, b"72\0\0"), (3, 0, 0), (5, 1, 2**31), (99, 1, 0))
    def test_corrupt_resolution_tag_does_not_affect_the_orientation(self, *resolution):
        image = make_smooth_image(30, 20)
        content = encode_image(image, "JPEG", exif=encode_exif(6, other_entries=[(0x011A, *resolution)]))
        self.assertAllEqual(decode_file(content), decode_file(encode_image(image, "JPEG", exif=encode_exif(6))))

    @parameterized.parameters(
        b"Exif\0\0garbage!", b"Exif\0\0II*\0\xff\xff", encode_exif(9), encode_exif(b"6\0\0\0", "<", 2)
    )
    def test_corrupt_exif_is_ignored(self, exif):
        image = make_smooth_image(30, 20)
        for format in ("JPEG", "PNG"):
            self.assertAllEqual(
                decode_file(encode_image(image, format, exif=exif)), decode_file(encode_image(image, format))
            )

    def test_xmp_orientation_applies_only_to_format_1(self):
        image = make_smooth_image(12, 12)
        content = encode_image(image, "JPEG", xmp=XMP_ORIENTATION)
        stored = decode_file(encode_image(image, "JPEG"))
        self.assertAllEqual(decode_file(content), stored)
        self.assertAllEqual(decode_file(content, **dict(FORMAT_1_PREPROCESSING)), stored[::-1, ::-1])


class HighBitDepthTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(8, 10, 12, 14, 16)
    def test_grey_files_keep_their_range(self, bit_depth):
        expected = helpers.make_noise(12, 12, 1)
        image = Image.fromarray(expected[..., 0].astype(np.uint16) << (bit_depth - 8))
        for format in ("PNG", "TIFF", "PPM"):
            self.assertAllEqual(decode_file(encode_image(image, format), (12, 12, 1), bit_depth=bit_depth), expected)

    @parameterized.parameters(10, 12, 16)
    def test_color_files_keep_their_range(self, bit_depth):
        samples = np.random.default_rng(0).integers(0, 2**bit_depth, SHAPE)
        opaque = np.full((12, 12, 1), 65535)
        contents = [encode_png(samples), encode_png(np.dstack([samples, opaque]))]
        contents += [b"P6 12 12 65535 " + samples.astype(">u2").tobytes()]
        contents += [image_files.encode_rgb_tiff(samples, order, zipped) for order in "<>" for zipped in (False, True)]
        for content in contents:
            self.assertAllEqual(decode_file(content), samples >> (bit_depth - 8))

    def test_grey_with_alpha(self):
        samples = np.array([[[4000, 65535], [2000, 0]]])
        self.assertAllEqual(decode_file(encode_png(samples), (1, 2, 1)).ravel(), [250, 255])

    def test_saturated_marker_does_not_determine_the_bit_depth(self):
        samples = np.array([[[1000], [65535]]])
        self.assertAllEqual(decode_file(encode_png(samples), (1, 2, 1)).ravel(), [250, 255])

    def test_float_samples_are_rejected(self):
        with self.assertRaisesRegex(ValueError, "32 bits"):
            decode_file(encode_image(Image.new("F", (4, 4)), "TIFF"))


class ColorProfileTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters("PNG", "JPEG", "TIFF", "WEBP", "HEIF", "AVIF")
    def test_display_p3_is_converted_to_srgb(self, format):
        image = Image.new("RGB", (64, 64), (211, 55, 45))
        content = encode_image(image, format, icc_profile=image_files.make_profile(), quality=100)
        self.assertAllClose(decode_file(content)[0, 0], (230, 30, 30), atol=4)
        self.assertAllClose(decode_file(content, apply_icc_profile=False)[0, 0], (211, 55, 45), atol=2)

    def test_linear_grey_is_converted_to_srgb(self):
        profile = image_files.make_profile(image_files.encode_sampled_curve([]), is_grey=True)
        content = encode_image(Image.new("LA", (4, 4), (55, 255)), "PNG", icc_profile=profile)
        self.assertAllClose(decode_file(content, (1, 1, 1)).ravel(), [128], atol=1)

    def test_srgb_corrupt_and_mismatched_profiles_change_nothing(self):
        pixels = helpers.make_noise(*SHAPE)
        srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        grey_profile = image_files.make_profile(image_files.encode_sampled_curve([]), is_grey=True)
        for profile in (srgb_profile, b"garbage", image_files.make_profile()[:200], grey_profile):
            self.assertAllEqual(decode_file(encode_image(Image.fromarray(pixels), "PNG", icc_profile=profile)), pixels)
