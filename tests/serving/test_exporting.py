"""ONNX and LiteRT exports of image models, run in their own runtimes."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized
from ai_edge_litert.interpreter import Interpreter

from tests import helpers
from tfssl.backbones.adapter import EMBEDDING
from tfssl.data import image_io
from tfssl.data.image_preprocessing import ImagePreprocessing
from tfssl.serving import exporting
from tfssl.serving.export_spec import ExportSpec

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

IMAGES, LABELS = helpers.make_images(24)
CLASS_NAMES = ["a", "b", "ç"]


def build_spec(extract_features, class_names=CLASS_NAMES, shape=(12, 12, 3), fit="stretch"):
    keras.utils.set_random_seed(0)
    images = keras.Input(shape)
    outputs = keras.layers.Identity(name=EMBEDDING)(extract_features(images))
    if class_names:
        outputs = keras.layers.Dense(len(class_names), name="class_logits")(outputs)
    preprocessing = ImagePreprocessing(fit=fit)
    return ExportSpec.from_classifier(keras.Model(images, outputs), class_names, preprocessing=preprocessing)


def apply_convnet(images):
    features = keras.layers.Conv2D(8, 3)(keras.layers.Rescaling(1 / 64, -1)(images))
    return keras.layers.GlobalAveragePooling2D()(keras.layers.ReLU()(keras.layers.BatchNormalization()(features)))


def apply_transformer(images):
    patches = keras.layers.Conv2D(32, 4, strides=4)(keras.layers.Rescaling(1 / 64, -1)(images))
    tokens = keras.layers.LayerNormalization()(keras.layers.Reshape((9, 32))(patches))
    tokens += keras.layers.MultiHeadAttention(2, 16)(tokens, tokens)
    return keras.layers.Dense(64, activation="gelu")(tokens)[:, 0]


def run_export(path, images):
    if path.suffix == ".litert":
        return Interpreter(str(path)).get_signature_runner()(images=images)
    session = onnxruntime.InferenceSession(path)
    return dict(
        zip([output.name for output in session.get_outputs()], session.run(None, {"images": images}), strict=True)
    )


def read_metadata(path, name):
    if path.suffix == ".litert":
        return json.loads(zipfile.ZipFile(path).read(f"{name}.json"))
    return json.loads(onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map[name])


def has_int8_tensors(path):
    if path.suffix == ".litert":
        return any(tensor["dtype"] == np.int8 for tensor in Interpreter(str(path)).get_tensor_details())
    return any(tensor.data_type == onnx.TensorProto.INT8 for tensor in onnx.load(path).graph.initializer)


@parameterized.parameters("litert", "onnx")
class PortableExportTest(helpers.TestCase, parameterized.TestCase):
    def export(self, spec, format, **options):
        self.path = self.create_temp_directory() / f"model [1].{format}"
        return exporting.write_export(spec, self.path, format, **options)

    def test_transformer_with_gelu(self, format):
        spec = build_spec(apply_transformer, fit="pad")
        self.export(spec, format)
        self.assertAllClose(run_export(self.path, IMAGES), spec.compute_expected_outputs(IMAGES), atol=1e-4)
        self.assertFalse(has_int8_tensors(self.path))
        self.assertEqual(read_metadata(self.path, "class_names"), CLASS_NAMES)
        expected = {"height": 12, "width": 12, "channels": 3, "fit": "pad", "interpolation": "bilinear"}
        self.assertEqual({key: read_metadata(self.path, "preprocessing")[key] for key in expected}, expected)

    def test_int8_feature_extractor_with_zeros(self, format):
        spec = build_spec(lambda images: keras.layers.ReLU(threshold=0.2)(apply_convnet(images)), class_names=[])
        self.assertIn(0, spec.compute_expected_outputs(IMAGES)["embedding"])
        report = self.export(spec, format, calibration_inputs=IMAGES)
        self.assertEqual((report.quantization, report.agreement), ("static", None))
        self.assertGreater(report.cosine, 0.98)
        self.assertTrue(has_int8_tensors(self.path))

    def test_int8_transformer_reports_its_accuracy(self, format):
        spec = build_spec(apply_transformer)
        report = self.export(spec, format, calibration_inputs=IMAGES, test_set=(IMAGES, LABELS))
        model_labels = spec.compute_expected_outputs(IMAGES)["probabilities"].argmax(1)
        export_labels = run_export(self.path, IMAGES)["probabilities"].argmax(1)
        self.assertEqual(report.quantization, "dynamic")
        self.assertEqual(report.accuracy, np.mean(model_labels == LABELS))
        self.assertEqual(report.export_accuracy, np.mean(export_labels == LABELS))
        self.assertEqual(report.agreement, np.mean(export_labels == model_labels))
        self.assertTrue(has_int8_tensors(self.path))

    def test_unsupported_operation_is_named_before_writing(self, format):
        spec = build_spec(lambda images: keras.layers.Lambda(tf.math.digamma)(apply_convnet(images) + 1))
        with self.assertRaisesUserError("does not support these operations of the model: Digamma"):
            self.export(spec, format)
        self.assertEmpty(list(self.path.parent.iterdir()))


class OnnxResizeTest(helpers.TestCase, parameterized.TestCase):
    def export_identity(self, shape, fit):
        path = self.create_temp_directory() / "model.onnx"
        exporting.write_export(build_spec(keras.layers.Flatten(), [], shape, fit), path, "onnx")
        return path

    @parameterized.parameters(("stretch", (12, 12, 3)), ("pad", (10, 16, 3)), ("crop", (16, 10, 1)))
    def test_original_images_are_resized_like_pillow(self, fit, shape):
        session = onnxruntime.InferenceSession(self.export_identity(shape, fit))
        self.assertEqual(session.get_inputs()[0].shape[1:], list(shape))
        for size in [shape[:2], (1, 200), (5, 40), *np.random.default_rng(0).integers(3, 150, (10, 2)).tolist()]:
            images = helpers.make_noise(2, *size, shape[2])
            expected = [image_io.preprocess_array(image, shape, ImagePreprocessing(fit=fit)) for image in images]
            (actual,) = session.run(None, {"original_images": images})
            self.assertAllClose(actual.reshape(2, *shape), expected, atol=1, msg=str(size))

    def test_network_can_be_extracted_without_optional_inputs(self):
        path = self.export_identity((12, 12, 3), "stretch")
        onnx.utils.extract_model(path, path.with_name("plain.onnx"), ["pixels"], ["embedding"])
        (actual,) = onnxruntime.InferenceSession(path.with_name("plain.onnx")).run(None, {"pixels": IMAGES})
        self.assertAllEqual(actual, IMAGES.reshape(len(IMAGES), -1))


class SavedModelExportTest(helpers.TestCase):
    def test_open_image_size_is_verified_after_reloading(self):
        path = self.create_temp_directory() / "model"
        report = exporting.write_export(build_spec(apply_convnet, shape=(None, None, 3)), path)
        self.assertLess(report.largest_difference, 1e-5)
        self.assertTrue((path / "saved_model.pb").exists())


class ValidationTest(helpers.TestCase):
    def test_unknown_format_lists_the_formats(self):
        with self.assertRaisesUserError("'coreml'.*saved_model, litert, onnx"):
            exporting.validate_format("coreml")

    def test_saved_model_has_no_int8(self):
        with self.assertRaisesUserError("`int8` requires"):
            exporting.validate_format("saved_model", int8=True)
