import numpy as np
import tensorflow as tf

from tests import helpers
from tests.image_files import encode_png
from tfssl.backbones import inference
from tfssl.data import load_queries
from tfssl.data.image_preprocessing import FORMAT_1_PREPROCESSING, ImagePreprocessing
from tfssl.serving import export_spec, saved_model

PREPROCESSING = ImagePreprocessing(fit="pad", bit_depth=12)


def build_spec(model):
    return export_spec.ExportSpec.from_classifier(model.classifier(), model.class_names, preprocessing=PREPROCESSING)


class SavedModelTest(helpers.TestCase):
    def test_both_signatures_and_the_preprocessing_are_stored_at_any_path(self):
        root = self.create_temp_directory()
        path = root / "project [2027] *?\\ %s {é}" / "export"
        model = helpers.make_model()
        saved_model.write_saved_model(build_spec(model), path)
        module = saved_model.load_saved_model(path)
        self.assertEqual(saved_model.Predictor(path, module).preprocessing, PREPROCESSING)

        image = helpers.make_images(side=50)[0][0, :, :31]
        (root / "image.png").write_bytes(encode_png(image.astype(np.uint16) * 16))
        queries = load_queries(root / "image.png", (12, 12, 3), preprocessing=PREPROCESSING)
        expected = model.predict(queries.inputs, verbose=0)
        for outputs in (
            module.signatures["serving_default"](images=tf.constant(image[None])),
            module.signatures["from_bytes"](encoded=tf.constant([(root / "image.png").read_bytes()])),
        ):
            self.assertCountEqual(outputs, ["embedding", "label", "ood_score", "probabilities"])
            self.assertAllEqual(outputs["label"], [str(expected.argmax())])
            self.assertAllClose(outputs["probabilities"], expected, atol=2e-3)

    def test_saved_model_without_preprocessing_has_that_of_format_1(self):
        self.assertEqual(saved_model.Predictor(helpers.FIXTURE / "saved_model").preprocessing, FORMAT_1_PREPROCESSING)

    def test_convolution_kernels_are_constants(self):
        model = helpers.make_model(batch_norm=True)
        module = saved_model.build_serving_module(build_spec(model))
        self.assertEqual([weight.shape for weight in module.weights], [(6, 3)])
        image = helpers.make_noise(1, 12, 12, 3)
        expected = inference.call_with_padded_batch(model, tf.constant(image))
        self.assertAllClose(module.serve(image)["probabilities"], expected, atol=1e-5)


class ExportSpecTest(helpers.TestCase):
    def test_ood_score(self):
        logits = np.log(helpers.as_float32([[0.97, 0.01, 0.01, 0.01], [0.25] * 4]))
        self.assertAllClose(export_spec.compute_ood_score(logits), [2.993878, 0])

    def test_mismatch_is_a_user_error(self):
        with self.assertRaisesUserError("differ from the model's by up to 0.5"):
            export_spec.verify_outputs({"embedding": np.array([0.5])}, {"embedding": np.array([0.0])})
