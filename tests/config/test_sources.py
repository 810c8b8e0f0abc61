import os
from unittest import mock

from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.config import sources
from tfssl.config.loader import load_user_config


class SourcesTest(helpers.TestCase, parameterized.TestCase):
    def test_unlabeled_images_alone_are_not_mixed_into_the_demo(self):
        path = helpers.write_npz(self.create_temp_directory() / "data.npz")
        data = sources.load_sources(load_user_config(None, {"method": "rotnet", "unlabeled": path}).settings)
        self.assertEqual((data.class_names, data.counts["labeled"], data.counts["unlabeled"]), ([], 0, 60))

    @parameterized.parameters(
        ("unlabeled", "more_images"), ("val", "val"), ("test", "test"), ("labels_per_class", 2), ("image_size", 8)
    )
    def test_loading_option_beside_loaded_data_is_rejected(self, key, value):
        with self.assertRaisesUserError(f"`{key}` has no effect on a `Data`"):
            tfssl.train(data=helpers.make_data(), output=self.create_temp_directory(), **{key: value})

    def test_home_directory_is_expanded(self):
        home = self.create_temp_directory()
        (home / "config.yaml").write_text("data: ~/images\nbackbone: ~/network.keras")
        with mock.patch.dict(os.environ, HOME=str(home)):
            settings = load_user_config("~/config.yaml", {}).settings
        self.assertEqual((settings.data, settings.backbone_path), (str(home / "images"), home / "network.keras"))
