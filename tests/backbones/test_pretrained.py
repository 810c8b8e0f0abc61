"""Pretrained encoders, on the tiny checkpoints and reference outputs that make_checkpoints.py wrote."""

import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfssl
from tests import helpers
from tfssl.backbones import external_models, pretrained
from tfssl.backbones.pretrained_models import pin_name, resolve_pretrained
from tfssl.storage.run import open_run

huggingface_hub = pytest.importorskip("huggingface_hub")
pytest.importorskip("safetensors")

CHECKPOINTS = Path(__file__).parent / "checkpoints"
EXPECTED = dict(np.load(CHECKPOINTS / "expected.npz"))
IMAGE_SHAPE = (112, 126, 3)
COMMIT = "0123456789abcdef" * 2 + "01234567"
MODULES = [{"path": "", "type": "models.Transformer"}, {"path": "1_Pooling", "type": "models.Pooling"}]


def copy_checkpoint(name, directory, files=None):
    """Copies a checkpoint, and replaces each of `files` by its JSON value, or deletes it if that is `None`."""
    shutil.copytree(CHECKPOINTS / name, directory, dirs_exist_ok=True)
    for file_name, content in (files or {}).items():
        path = directory / file_name
        path.parent.mkdir(exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_text(json.dumps(content))
    return str(directory)


def read_config(name):
    return json.loads((CHECKPOINTS / name / "config.json").read_text())


def embed_texts(backbone):
    return backbone(tf.constant(EXPECTED["texts"].tolist()))


def assert_normalized_equal(features, expected, tolerance=1e-4):
    np.testing.assert_allclose(features, 8 * expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=tolerance)


@pytest.mark.parametrize("name", ["dinov2", "vit"])
def test_image_transformer_matches_transformers_at_another_resolution(name):
    backbone = pretrained(str(CHECKPOINTS / name), IMAGE_SHAPE)
    assert_normalized_equal(backbone(helpers.make_noise(2, *IMAGE_SHAPE)), EXPECTED[name])
    assert all(type(operation).__module__.startswith("keras.") for operation in backbone.operations)


@pytest.mark.parametrize(
    ("name", "implementation"), [("bert", "tfssl"), ("distilbert", "tfssl"), ("distilbert", "keras_hub")]
)
def test_text_transformer_matches_transformers(name, implementation):
    backbone = pretrained(str(CHECKPOINTS / name), (), implementation=implementation)
    expected = (EXPECTED[name] * EXPECTED["padding_mask"][..., None]).sum(1)
    assert_normalized_equal(embed_texts(backbone), expected, 1e-4 if implementation == "tfssl" else 1e-2)


def test_cls_pooling_is_the_pooler_output():
    backbone = pretrained(str(CHECKPOINTS / "bert"), (), pooling="cls")
    np.testing.assert_allclose(embed_texts(backbone), EXPECTED["bert_pooler"], atol=1e-5)


@pytest.mark.parametrize("pooling_config", [{"pooling_mode_cls_token": True}, {"pooling_mode": "max"}])
def test_sentence_encoder_uses_its_own_pooling(tmp_path, pooling_config):
    name = copy_checkpoint("bert", tmp_path, {"modules.json": MODULES, "1_Pooling/config.json": pooling_config})
    expected = EXPECTED["bert"][:, 0]
    if "pooling_mode" in pooling_config:
        expected = np.where(EXPECTED["padding_mask"][..., None], EXPECTED["bert"], -np.inf).max(1)
    assert_normalized_equal(embed_texts(pretrained(name, ())), expected)


@pytest.mark.parametrize(
    ("implementation", "expected"), [("tfssl", (20, "right", "query: ")), ("keras_hub", (32, "left", ""))]
)
def test_only_the_default_implementation_reads_the_sentence_config(tmp_path, implementation, expected):
    files = {
        "modules.json": MODULES,
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 20},
    }
    name = copy_checkpoint("bert", tmp_path / "e5-small-v2", files)
    spec = resolve_pretrained(name, (), implementation=implementation).spec
    assert (spec.length, spec.truncation, spec.prefix) == expected


@pytest.mark.parametrize(
    ("name", "input_shape", "files", "message"),
    [
        ("bert", (), {"config.json": {"model_type": "roberta"}}, "unsupported architecture 'roberta'"),
        ("bert", (), {"tokenizer.json": {"model": {"type": "Unigram"}}}, "tokenizer Unigram"),
        ("bert", (), {"tokenizer.json": None}, "neither vocab.txt nor tokenizer.json"),
        ("bert", (), {"config.json": {"model_type": "bert"}}, "missing or invalid value.*hidden_size"),
        ("bert", (), {"modules.json": [*MODULES, {"path": "2", "type": "models.Dense"}]}, "embedding with Dense"),
        ("bert", IMAGE_SHAPE, {}, "accepts texts"),
        ("vit", (), {}, "accepts images"),
        ("vit", IMAGE_SHAPE, {"config.json": {"model_type": "resnet"}}, "unsupported architecture 'resnet'"),
        ("vit", IMAGE_SHAPE, {"preprocessor_config.json": None}, "no preprocessor_config.json"),
    ],
)
def test_unsupported_model_is_rejected_before_its_weights_are_needed(tmp_path, name, input_shape, files, message):
    directory = copy_checkpoint(name, tmp_path, files | {"model.safetensors": None})
    with pytest.raises(tfssl.UserError, match=message):
        pretrained(directory, input_shape)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"model.safetensors": None}, "no model.safetensors"),
        ({"model.safetensors": "corrupt"}, "Cannot read the weights"),
        ({"config.json": read_config("vit") | {"num_hidden_layers": 3}}, "no tensor for block2"),
        ({"config.json": read_config("vit") | {"intermediate_size": 5}}, "shapes .* for block0_mlp_hidden"),
    ],
)
def test_incomplete_checkpoint_is_rejected(tmp_path, files, message):
    with pytest.raises(tfssl.UserError, match=message):
        pretrained(copy_checkpoint("vit", tmp_path, files), IMAGE_SHAPE)


def test_hub_revision_is_pinned_without_downloading_weights(tmp_path):
    snapshot = copy_checkpoint("bert", tmp_path / COMMIT)
    with mock.patch.object(huggingface_hub, "snapshot_download", return_value=snapshot) as download:
        assert pin_name("hf://owner/model@v2") == f"hf://owner/model@{COMMIT}"
    assert download.call_args.kwargs["revision"] == "v2"
    assert not any("safetensors" in pattern for pattern in download.call_args.kwargs["allow_patterns"])


def test_download_error_names_the_model():
    with (
        mock.patch.object(huggingface_hub, "snapshot_download", side_effect=OSError("404: no such model")),
        pytest.raises(tfssl.UserError, match="hf://a/b: 404: no such model"),
    ):
        pretrained("hf://a/b", IMAGE_SHAPE)


def test_missing_extra_gives_the_install_command():
    with mock.patch.dict(sys.modules, huggingface_hub=None), pytest.raises(tfssl.UserError, match=r"\[hub\]"):
        pretrained("hf://a/b", ())


@pytest.mark.parametrize("name", ["VGG16", "MobileNet", "DenseNet121", "MobileNetV3Small"])
def test_application_gets_its_own_preprocessing(name):
    def build_identity(include_top, input_shape):
        images = keras.Input(input_shape)
        return keras.Model(images, keras.layers.Identity()(images))

    build_identity.__module__ = getattr(keras.applications, name).__module__
    images = helpers.as_float32(helpers.make_noise(2, *IMAGE_SHAPE))
    with mock.patch.object(keras.applications, name, build_identity):
        features = pretrained(f"applications:{name}", IMAGE_SHAPE)(images)
    expected = sys.modules[build_identity.__module__].preprocess_input(images.copy()).mean((1, 2))
    assert_normalized_equal(features, expected, 0.02)


@pytest.mark.parametrize("frozen", [True, False])
def test_uda_on_a_timm_model_keeps_its_batch_norm_statistics(tmp_path, frozen):
    def build_convnet(repository, image_shape):
        images = keras.Input(image_shape)
        # The features are the mean colours, which separate the classes.
        initializer = keras.initializers.Constant(np.tile(np.eye(3), 4).tolist())
        x = keras.layers.Conv2D(12, 1, strides=8, kernel_initializer=initializer)(images)
        return keras.Model(images, keras.layers.BatchNormalization()(x))

    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.3, 0.3, 0.3], "std": [0.2, 0.2, 0.2]}}
    name = copy_checkpoint("vit", tmp_path / "model", {"config.json": config})
    settings = {"steps": 20, "batch_size": 4, "unlabeled_batch_size": 4, "optimizer": {"learning_rate": 0.01}}
    data = helpers.make_images(30, side=112)
    with mock.patch.object(external_models, "_load_keras_hub_backbone", build_convnet):
        result = tfssl.train("uda", data, tmp_path / "run", backbone=name, frozen=frozen, progress=False, **settings)
    run = open_run(result["output"])
    assert bool(run.config.stages["train"].cache) == frozen
    assert result["metrics"]["accuracy"] > 0.6
    layers = run.load_classifier().layers
    batch_norm = next(layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization))
    np.testing.assert_array_equal(batch_norm.moving_mean, 0)


def test_fine_tuned_text_export_does_not_depend_on_padding(tmp_path):
    settings = {"frozen": False, "backbone_options": {"pooling": "cls"}, "steps": 2, "progress": False}
    result = tfssl.train("uda", helpers.make_texts(), tmp_path / "run", backbone=str(CHECKPOINTS / "bert"), **settings)
    predictor = open_run(result["output"]).predictor
    unpadded = predictor(np.array(["great"], object))["embedding"][0]
    padded = predictor(np.array(["great", "awful awful films"], object))["embedding"][0]
    np.testing.assert_allclose(unpadded, padded, atol=1e-5)


def test_bert_adam_warms_up_and_has_no_bias_correction():
    settings = tfssl.Optimizer(name="bert_adam", learning_rate=1, weight_decay=0)
    weight = keras.Variable([0.0])
    np.testing.assert_allclose([settings.build_schedule(100)(step) for step in (4, 10, 50)], [0.5, 0.9, 0.5], atol=1e-6)
    settings.model_copy(update={"warmup": 0}).build(100).apply([tf.constant([2.0])], [weight])
    np.testing.assert_allclose(weight, [-0.2 / (np.sqrt(0.004) + 1e-6)], rtol=1e-4)
