"""The default encoder and image size. The Hub is replaced by stubs."""

import logging
from unittest import mock

import numpy as np
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.config.loader import load_user_config
from tfssl.data import split_loading
from tfssl.engine import default_encoder, source_loading
from tfssl.methods import encoder_selection
from tfssl.methods.encoder_selection import BAG_OF_WORDS, DINOV2, E5, MINILM
from tfssl.methods.run_info import DeviceInfo, TextStatistics

ENGLISH = np.array([f"It is one of the {word} films of {year}." for year in range(30) for word in ("best", "worst")])


def load_sources(data, **settings):
    return source_loading.load_new_sources(load_user_config(None, {"data": data, **settings}), DeviceInfo(), False)


class DefaultEncoderTest(helpers.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.images = helpers.write_image_directory(self.create_temp_directory(), count=9, side=120)

    def stub_hub(self):
        self.enterContext(mock.patch.object(default_encoder, "has_hub", lambda: True))
        self.enterContext(mock.patch.object(source_loading, "pin_name", str))
        self.enterContext(mock.patch.object(default_encoder.embeddings, "choose_image_size", return_value=140))
        from_name = self.enterContext(mock.patch.object(default_encoder.Encoder, "from_name"))
        from_name.return_value.name = DINOV2
        return from_name

    @parameterized.parameters(
        ({}, ("feature_propagation", DINOV2, 140)),
        ({"image_size": 168}, ("feature_propagation", DINOV2, 168)),
        ({"frozen": False}, ("uda", DINOV2, 224)),
        ({"image_size": 32}, ("uda", None, 32)),
        ({"method": "rotnet"}, ("rotnet", None, 64)),
    )
    def test_large_images_get_an_encoder_unless_the_settings_exclude_it(self, settings, expected):
        self.stub_hub()
        loaded = load_sources(self.images, **settings)
        actual = loaded.user_config.settings
        self.assertEqual((actual.method, actual.backbone, loaded.data.input_shape[0]), expected)

    def test_failed_download_falls_back_on_training_from_scratch(self):
        self.stub_hub().side_effect = tfssl.UserError("Cannot load the backbone.")
        self.assertEqual(load_sources(self.images).resolve_config().backbone, "small_convnet")

    def test_missing_extra_is_named(self):
        with self.assertLogs("tfssl", logging.INFO) as logs:
            self.assertEqual(load_sources(self.images).resolve_config().backbone, "small_convnet")
        self.assertIn("pip install '.[hub]'", logs.output[0])

    def test_data_without_labels_is_rejected_before_decoding(self):
        self.enterContext(mock.patch.object(split_loading, "decode_splits", side_effect=AssertionError))
        with self.assertRaisesUserError("no labels.*tfssl suggest"):
            load_sources(self.images / "a")

    @parameterized.parameters(
        (ENGLISH, [E5, MINILM]),
        (np.char.multiply(ENGLISH, 9), [E5, MINILM, BAG_OF_WORDS]),
        (np.array(["Es ist einer der besten Filme."]), [BAG_OF_WORDS, E5, MINILM]),
    )
    def test_text_candidates_follow_the_language_and_length(self, texts, expected):
        self.assertEqual(encoder_selection.list_text_encoders(TextStatistics.from_texts(texts)), expected)

    def test_stored_run_keeps_its_backbone_when_the_extra_is_installed(self):
        settings = {"data": (ENGLISH, np.arange(60) % 2), "output": self.create_temp_directory(), "steps": 2}
        result = tfssl.train(progress=False, **settings)
        self.stub_hub()
        self.assertEqual(tfssl.train(**settings), result)
