from absl.testing import parameterized

from tests import helpers
from tfssl.config import resume
from tfssl.config.loader import load_user_config

STARTED_WITH = {"method": "uda", "steps": 40, "optimizer.learning_rate": 0.1, "objectives.uda.augment.policy": "uda"}


class ResumeTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ({}, []),
        ({"accumulate": 2, "seed": 0, "batch_size": 32}, []),
        ({"seed": 1}, ["seed"]),
        ({"precision": "mixed_bfloat16"}, ["precision"]),
        ({"method": "fixmatch"}, ["method"]),
        ({"optimizer.learning_rate": 0.2}, ["stages.train.optimizer.learning_rate"]),
        ({"optimizer.learning_rate": None}, ["optimizer.learning_rate"]),
        ({"objectives.uda": False, "objectives.uda.augment.policy": None}, ["stages.train.objectives.uda"]),
    )
    def test_changed_and_omitted_settings_are_listed(self, changes, expected):
        stored = helpers.resolve_config(helpers.make_data(), **STARTED_WITH)
        explicit_keys = resume.list_explicit_keys(load_user_config(None, STARTED_WITH))
        settings = {key: value for key, value in (STARTED_WITH | changes).items() if value is not None}
        user_config = load_user_config(None, settings)
        requested = resume.apply_to_stored_config(user_config, stored)
        self.assertEqual(resume.list_changed_settings(user_config, requested, stored, explicit_keys), expected)
