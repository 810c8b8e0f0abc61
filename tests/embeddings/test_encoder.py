import math
import shutil
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfssl
from tests import helpers
from tfssl.backbones.pretrained_models import PretrainedModel
from tfssl.embeddings import Encoder, batching, choose_image_size, estimate_image_seconds
from tfssl.embeddings.store import EmbeddingStore

CHECKPOINTS = helpers.ROOT / "tests/backbones/checkpoints"
BERT = str(CHECKPOINTS / "bert")
DINOV2 = str(CHECKPOINTS / "dinov2")
IMAGES = helpers.make_noise(70, 12, 12, 3)


@pytest.fixture(autouse=True)
def use_empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TFSSL_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("use_constant_kernels", [True, False])
def test_batches_equal_the_backbone(use_constant_kernels):
    backbone = tfssl.backbones.adapt(helpers.make_backbone(batch_norm=True))
    batches = batching.BatchEmbedder(backbone, use_constant_kernels).iter_embeddings(IMAGES, np.arange(len(IMAGES)))
    indices, embeddings = map(np.concatenate, zip(*batches, strict=True))
    np.testing.assert_array_equal(indices, np.arange(len(IMAGES)))
    np.testing.assert_allclose(embeddings, backbone(IMAGES), atol=1e-5)


def test_texts_keep_their_order_and_a_warm_store_does_not_load_the_network():
    texts = ["great " * count + "film" for count in np.random.default_rng(0).integers(0, 40, 60)]
    encoder = Encoder.from_name(BERT, ())
    with mock.patch.object(batching, "_TOKENS_PER_BATCH", 100):
        embeddings = encoder.embed(texts)
    np.testing.assert_allclose(embeddings, encoder.load_backbone()(tf.constant(texts)), atol=1e-4)
    with mock.patch.object(PretrainedModel, "build_backbone", side_effect=AssertionError):
        np.testing.assert_array_equal(Encoder.from_name(BERT, ()).embed(texts[::-1]), embeddings[::-1])


def test_interrupted_embedding_keeps_its_finished_batches():
    encoder = Encoder.from_backbone(helpers.make_backbone())
    with mock.patch("tqdm.tqdm.update", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        encoder.embed(IMAGES)
    assert 0 < encoder.count_missing(IMAGES) < len(IMAGES)
    np.testing.assert_allclose(encoder.embed(IMAGES), encoder.load_backbone()(IMAGES), atol=1e-5)
    assert encoder.count_missing(IMAGES) == 0


def test_embedding_works_with_a_store_of_size_zero(monkeypatch):
    monkeypatch.setenv("TFSSL_CACHE_GB", "0")
    encoder = Encoder.from_backbone(helpers.make_backbone())
    np.testing.assert_allclose(encoder.embed(IMAGES), encoder.load_backbone()(IMAGES), atol=1e-5)


def test_empty_inputs_give_an_empty_matrix():
    assert Encoder.from_backbone(helpers.make_backbone()).embed(IMAGES[:0]).shape == (0, 6)


def test_wrong_input_shape_is_rejected():
    with pytest.raises(tfssl.UserError, match=r"`inputs` must be images of shape \(112, 112, 3\)"):
        Encoder.from_name(DINOV2, (112, 112, 3)).embed(IMAGES)


def test_unknown_option_is_rejected():
    with pytest.raises(tfssl.UserError, match="backbone_options.depth"):
        Encoder.from_name(BERT, (), {"depth": 3})


def test_pretrained_key_depends_on_options_and_resolution():
    encoders = [
        Encoder.from_name(BERT, (), options) for options in ({}, {"length": 9}, {"pooling": "cls"}, {"prefix": "a"})
    ]
    encoders += [Encoder.from_name(DINOV2, (size, size, 3)) for size in (112, 140)]
    assert len({encoder.key for encoder in encoders}) == len(encoders)


def test_directory_key_depends_on_the_weights_and_not_on_the_path(tmp_path):
    directory = shutil.copytree(BERT, tmp_path / "copy")
    assert Encoder.from_name(str(directory), ()).key == Encoder.from_name(BERT, ()).key
    weights_path = directory / "model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-4] + bytes(4))
    assert Encoder.from_name(str(directory), ()).key != Encoder.from_name(BERT, ()).key


def test_backbone_key_ignores_layer_names_and_freezing():
    frozen_backbone = helpers.make_backbone(batch_norm=True)
    frozen_backbone.trainable = False
    assert Encoder.from_backbone(frozen_backbone).key == Encoder.from_backbone(helpers.make_backbone(True)).key


def test_backbone_key_depends_on_weights_and_config():
    backbones = [helpers.make_backbone() for _ in range(3)]
    backbones[1].weights[-1].assign(keras.ops.ones(6))
    backbones[2].layers[0].scale = 1.0
    assert len({Encoder.from_backbone(backbone).key for backbone in backbones}) == 3


def test_store_separates_encoders():
    fingerprints = np.array([5, -7], np.int64)
    EmbeddingStore("first").write_embeddings(fingerprints, np.eye(2, dtype=np.float32))
    assert not list(EmbeddingStore("second").iter_embeddings(fingerprints))
    [(indices, embeddings)] = EmbeddingStore("first").iter_embeddings(np.array([1, -7], np.int64))
    assert (indices.tolist(), embeddings.tolist()) == ([1], [[0, 1]])


@pytest.mark.parametrize("size", [112, 140, 168, 196, 224])
def test_image_size_is_the_largest_that_fits_the_budget(size):
    assert choose_image_size(DINOV2, 1000, 1.01 * estimate_image_seconds(DINOV2, size, 1000)) == size


def test_image_size_is_bounded():
    assert [choose_image_size(DINOV2, 1000, seconds) for seconds in (0, math.inf)] == [112, 224]


def test_text_estimate_ignores_what_is_truncated():
    encoder = Encoder.from_name(BERT, ())
    seconds = [encoder.estimate_seconds(["word " * count]) for count in (3, 100, 100_000)]
    assert seconds[0] < seconds[1] == seconds[2]
