from unittest import mock

import keras
import pytest

import tfssl
from tests import helpers
from tfssl.backbones import pretrained

pytestmark = pytest.mark.cv


@pytest.mark.parametrize("include_rescaling", [True, False])
def test_keras_cv_preset_is_rescaled_once(include_rescaling):
    backbone_class = pytest.importorskip("keras_cv").models.ResNetBackbone
    sizes = {"stackwise_filters": [8], "stackwise_blocks": [1], "stackwise_strides": [1]}
    encoder = backbone_class(**sizes, include_rescaling=include_rescaling)
    with mock.patch.object(backbone_class, "from_preset", return_value=encoder):
        backbone = pretrained("keras_cv:resnet50_imagenet", (112, 112, 1))
    assert backbone(helpers.make_noise(1, 112, 112, 1)).shape == (1, 32)
    scales = [layer.scale for layer in backbone.layers if isinstance(layer, keras.layers.Rescaling)]
    assert scales.count(1 / 255) == 1


def test_keras_cv_preset_without_weights_is_rejected():
    pytest.importorskip("keras_cv")
    with pytest.raises(tfssl.UserError, match="keras_cv:resnet50 has no pretrained weights"):
        pretrained("keras_cv:resnet50", (112, 112, 3))
