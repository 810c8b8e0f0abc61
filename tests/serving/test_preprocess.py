"""The graph's preprocessing gives the pixels of Pillow's, which training uses."""

import functools
import io

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from PIL import Image

from tests import helpers, image_files
from tests.image_files import encode_exif, encode_image, encode_parametric_curve, encode_png, encode_sampled_curve
from tfssl.data import image_io
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING, FORMAT_1_PREPROCESSING, ImagePreprocessing
from tfssl.serving import preprocess

SHAPE = (12, 12, 3)
NOISE = Image.fromarray(helpers.make_noise(30, 45, 3))


@functools.cache
def build_decoder(shape, preprocessing):
    decode = functools.partial(preprocess.preprocess_file, shape=shape, preprocessing=preprocessing)
    return tf.function(decode, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)


class PreprocessTest(helpers.TestCase, parameterized.TestCase):
    def assert_matches_pillow(self, contents, shape=SHAPE, preprocessing=DEFAULT_PREPROCESSING, atol=2):
        for index, content in enumerate(contents):
            expected, _ = image_io.preprocess_file(io.BytesIO(content), shape, preprocessing)
            self.assertAllClose(build_decoder(shape, preprocessing)(content), expected, atol=atol, msg=f"file {index}")

    def test_orientations(self):
        self.assert_matches_pillow(
            encode_image(NOISE, format, exif=encode_exif(orientation, byte_order, field_type))
            for orientation in range(1, 9)
            for format, byte_order, field_type in (("JPEG", "<", 3), ("JPEG", ">", 4), ("PNG", ">", 3))
        )

    def test_orientation_after_the_pixels_of_a_large_png(self):
        content = encode_image(Image.fromarray(helpers.make_noise(200, 300, 3)), "PNG")
        exif_chunk = image_files.encode_png_chunk("eXIf", encode_exif(6)[6:])
        self.assert_matches_pillow([content[:-12] + exif_chunk + content[-12:]])

    def test_ignored_orientations(self):
        ignored_exif = (b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\xff\xff", encode_exif(9), encode_exif(b"6\0\0\0", "<", 2))
        contents = [encode_image(NOISE, "JPEG", exif=exif) for exif in ignored_exif]
        self.assert_matches_pillow([*contents, encode_image(NOISE, "JPEG", xmp=b'tiff:Orientation="6"')])

    def test_fill_bytes_between_jpeg_segments(self):
        content = encode_image(NOISE, "JPEG", exif=encode_exif(6))
        self.assert_matches_pillow([content.replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1)])

    def test_color_modes(self):
        contents = [encode_image(NOISE.convert(mode), "PNG") for mode in ("L", "P", "1")]
        contents += [encode_image(NOISE.convert(mode), "JPEG") for mode in ("L", "CMYK")]
        self.assert_matches_pillow(contents)

    def test_transparency(self):
        image = Image.fromarray(helpers.make_noise(30, 45, 3) // 128 * 100)
        keys = {"RGB": (0, 0, 0), "L": 100, "P": 0, "1": 0}
        contents = [encode_image(image.convert(mode), "PNG", transparency=key) for mode, key in keys.items()]
        contents += [encode_image(Image.fromarray(helpers.make_noise(30, 45, count)), "PNG") for count in (2, 4)]
        samples = np.asarray(image, np.uint16) * 40
        contents += [encode_png(samples, tRNS=bytes(6)), encode_png(samples[..., :1], tRNS=bytes(2))]
        self.assert_matches_pillow(contents)

    @parameterized.parameters(None, 12)
    def test_bit_depths(self, bit_depth):
        generator = np.random.default_rng(0)
        samples = [generator.integers(0, 2**bits, (9, 14, count)) for bits in (8, 12, 16) for count in (1, 2, 3, 4)]
        self.assert_matches_pillow(map(encode_png, samples), preprocessing=ImagePreprocessing(bit_depth=bit_depth))

    def test_color_profiles(self):
        curves = [
            encode_sampled_curve([]),
            encode_sampled_curve([563]),
            encode_sampled_curve(np.linspace(0, 1, 1024) ** 1.8 * 65535),
            encode_parametric_curve(0, 1.8),
            encode_parametric_curve(1, 2.2, 1.1, -0.1),
            encode_parametric_curve(2, 2.2, 1.1, -0.1, 0),
            encode_parametric_curve(3, *image_files.SRGB_CURVE_PARAMETERS),
            encode_parametric_curve(4, *image_files.SRGB_CURVE_PARAMETERS, 0, 0),
        ]
        image = NOISE.crop((0, 0, 12, 12))
        self.assert_matches_pillow(
            encode_image(image.convert(mode), format, icc_profile=image_files.make_profile(curve, mode == "L"))
            for curve in curves
            for mode, format in (("RGB", "JPEG"), ("RGB", "PNG"), ("L", "JPEG"))
        )

    def test_corrupt_and_mismatched_profiles(self):
        profile = image_files.make_profile()
        contents = [encode_image(NOISE, "JPEG", icc_profile=corrupt) for corrupt in (b"garbage", profile[:300])]
        contents += [encode_image(NOISE.convert("L"), "PNG", icc_profile=profile)]
        contents += [encode_png(np.asarray(NOISE), 8, iCCP=b"name\0\0not zlib")]
        self.assert_matches_pillow(contents)

    def test_jpeg_sizes_with_every_fit(self):
        sizes = np.random.default_rng(0).integers(5, 300, (12, 2)).tolist()
        contents = [encode_image(image_files.make_smooth_image(*size), "JPEG") for size in sizes]
        self.assert_matches_pillow(contents)
        self.assert_matches_pillow(contents, (10, 16, 1), ImagePreprocessing(fit="pad"))
        self.assert_matches_pillow(contents, (16, 10, 3), FORMAT_1_PREPROCESSING)

    def test_arrays_with_any_channel_count(self):
        for channel_count in (1, 3, 4):
            pixels = helpers.make_noise(20, 31, channel_count)
            for shape in (SHAPE, (10, 16, 1)):
                actual = preprocess.preprocess_images(pixels[None], shape, DEFAULT_PREPROCESSING)[0]
                self.assertAllClose(actual, image_io.preprocess_array(pixels, shape, DEFAULT_PREPROCESSING), atol=1)

    def test_other_formats_are_an_error(self):
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "JPEG and PNG"):
            build_decoder(SHAPE, DEFAULT_PREPROCESSING)(encode_image(Image.new("P", (4, 4)), "BMP"))
