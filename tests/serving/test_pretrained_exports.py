"""The architectures of the pretrained encoders export to every portable format. Their weights are random here."""

import keras
import numpy as np
import pytest
from absl.testing import parameterized

import tfssl
from tests import helpers
from tfssl.backbones.checkpoint_weights import CheckpointWeights
from tfssl.backbones.model_specs import TextSpec, TransformerSpec
from tfssl.backbones.text_transformer import apply_text_transformer
from tfssl.backbones.tokenizers import WordPieces
from tfssl.backbones.vision_transformer import apply_vision_transformer
from tfssl.serving import exporting
from tfssl.serving.export_spec import ExportSpec

pytest.importorskip("tf2onnx")

WIDTH = 8
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "few", "words", "##s"]
TENSOR_SHAPES = {
    "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 4, 4),
    "embeddings.position_embeddings": (1, 5, WIDTH),
    "embeddings.cls_token": (1, 1, WIDTH),
}


class RandomWeights(CheckpointWeights):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def read_tensor(self, name):
        return self.generator.normal(size=TENSOR_SHAPES.get(name, WIDTH)).astype(np.float32)

    def apply_layer(self, layer, x, values):
        return layer(x)


def describe_transformer(model_type):
    return TransformerSpec(model_type, WIDTH, 1, 2, 16, "gelu", 1e-6, 0.1, 0.1)


def build_dinov2():
    images = keras.Input((12, 12, 3))
    pixels = keras.layers.Rescaling(1 / 255)(images)
    return keras.Model(images, apply_vision_transformer(pixels, RandomWeights(), describe_transformer("dinov2"), 4))


def build_bert():
    texts = keras.Input((), dtype="string")
    spec = TextSpec(describe_transformer("bert"), VOCABULARY, True, 10, "right", "", "mean")
    tokens = WordPieces(VOCABULARY, 10, lowercase=True)(texts)
    return keras.Model(texts, apply_text_transformer(tokens, RandomWeights(), spec))


class PretrainedExportTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.product(build_backbone=(build_dinov2, build_bert), format=("onnx", "litert"))
    def test_embeddings_match(self, build_backbone, format):
        keras.utils.set_random_seed(0)
        spec = ExportSpec.from_classifier(tfssl.JointModel(build_backbone(), ["a", "b"]).classifier(), [])
        report = exporting.write_export(spec, self.create_temp_directory() / "model", format)
        self.assertLess(report.largest_difference, 1e-4)
