"""ONNX and LiteRT exports of text models, run with their `tokenizer.json` in their own runtimes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized
from ai_edge_litert.interpreter import Interpreter

from tests import helpers
from tfssl.backbones.adapter import EMBEDDING
from tfssl.backbones.tokenizers import WeightedBag, WordPieces
from tfssl.serving import exporting, token_inputs
from tfssl.serving.export_spec import ExportSpec

onnxruntime = pytest.importorskip("onnxruntime")
Tokenizer = pytest.importorskip("tokenizers").Tokenizer

WORDS = ["a", "b", "cafe", "cafe\u0301", "!", "[", "中", "ね", "Good", "\u03b1\u03c2", "\u03b1\u03c3"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, "##a", "##b", "##fe"]
FRAGMENTS = [
    *(*WORDS, "A", "CAFÉ", "ab", "zz", "[SEP]", "\u0391\u03a3", "a" * 101, "😀", "İ"),
    *(" ", " ", " ", " ", "\n", "\u00a0", "\u200b", "\x00", "<br />", '<a href="b">', "</a>", "<a b>"),
]


def make_texts(count):
    generator = np.random.default_rng(0)
    texts = ["".join(generator.choice(FRAGMENTS, generator.integers(30))) for _ in range(count)]
    return np.array(["", "a a b a b 中中", *texts], object)


def apply_transformer(texts, **options):
    tokens = WordPieces(PIECES, 10, **{"lowercase": True} | options)(texts)
    features = keras.layers.Embedding(len(PIECES), 64)(tokens["token_ids"])
    attention_mask = keras.ops.expand_dims(tokens["padding_mask"], 1) > 0
    features += keras.layers.MultiHeadAttention(2, 16)(features, features, attention_mask=attention_mask)
    features = keras.layers.Dense(16, activation="gelu")(keras.layers.LayerNormalization()(features))
    return keras.layers.GlobalAveragePooling1D()(features, mask=tokens["padding_mask"])


def apply_bag(texts):
    terms = [*WORDS, "a b", "b a", "中 中", "zz a", "! !"]
    bag = WeightedBag(terms, 10, 80, 3, pairs=True)
    generator = np.random.default_rng(0)
    bag.set_weights([generator.uniform(0.1, 1, weight.shape) for weight in bag.weights])
    return keras.layers.Concatenate()(bag(texts))


def build_spec(extract_features, **options):
    keras.utils.set_random_seed(0)
    texts = keras.Input((), dtype="string")
    embedding = keras.layers.Identity(name=EMBEDDING)(extract_features(texts, **options))
    logits = keras.layers.Dense(2, name="class_logits")(embedding)
    return ExportSpec.from_classifier(keras.Model(texts, logits), ["bad", "good"])


def encode_texts(tokenizer, texts, dtype=np.int32):
    encodings = tokenizer.compile().encode_batch(list(texts))
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], dtype),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], dtype),
    }


def compute_embeddings(path, texts):
    tokenizer = Tokenizer.from_file(path.with_name("tokenizer.json"))
    if path.suffix == ".litert":
        return Interpreter(str(path)).get_signature_runner()(**encode_texts(tokenizer, texts))["embedding"]
    return onnxruntime.InferenceSession(path).run(["embedding"], encode_texts(tokenizer, texts, np.int64))[0]


class TextExportTest(helpers.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        (apply_bag, {}),
        (apply_transformer, {}),
        (apply_transformer, {"lowercase": False, "prefix": "Good! ", "truncation": "right"}),
    )
    def test_tokenizer_json_gives_the_ids_of_the_layer(self, extract_features, options):
        inputs, _ = token_inputs.split_text_network(build_spec(extract_features, **options).network)
        texts = make_texts(300)
        actual = encode_texts(Tokenizer.from_str(inputs.tokenizer_json), texts)
        expected_ids, expected_mask = inputs.encode_texts(tf.constant(texts))
        self.assertEmpty(texts[(actual["input_ids"] != expected_ids.numpy()).any(1)])
        self.assertAllEqual(actual["attention_mask"], expected_mask)

    @parameterized.product(format=("litert", "onnx"), extract_features=(apply_bag, apply_transformer))
    def test_export_matches_the_model(self, format, extract_features):
        spec = build_spec(extract_features)
        path = self.create_temp_directory() / f"model.{format}"
        exporting.write_export(spec, path, format)
        for texts in (make_texts(40), make_texts(0)[:1]):
            expected = spec.compute_expected_outputs(texts)["embedding"]
            self.assertAllClose(compute_embeddings(path, texts), expected, atol=1e-4)

    def test_int8(self):
        path = self.create_temp_directory() / "model.litert"
        report = exporting.write_export(build_spec(apply_bag), path, "litert", calibration_inputs=make_texts(20))
        self.assertEqual(report.quantization, "dynamic")
        self.assertBetween(report.largest_difference, 1e-6, 0.05)

    def test_other_tokenizer_file_is_not_replaced(self):
        path = self.create_temp_directory() / "tokenizer.json"
        path.write_text("{}")
        with self.assertRaisesUserError("tokenizer.json has other content"):
            exporting.write_export(build_spec(apply_bag), path.with_name("model.onnx"), "onnx")
        self.assertEqual([(file.name, file.read_text()) for file in path.parent.iterdir()], [("tokenizer.json", "{}")])

    def test_other_string_layer_is_named(self):
        spec = build_spec(keras.layers.TextVectorization(vocabulary=["a"], output_mode="tf_idf", idf_weights=[1.0]))
        with self.assertRaisesUserError("string operations.*TextVectorization"):
            exporting.write_export(spec, self.create_temp_directory() / "model.onnx", "onnx")
