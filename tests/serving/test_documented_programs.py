"""Each program in docs/deployment.md gives the model's probabilities, in a process that cannot import tfssl."""

import json
import re
import subprocess
import sys

import keras
import pytest
from PIL import Image

import tfssl
from tests import helpers
from tests.image_files import encode_exif
from tfssl.data import load_queries
from tfssl.data.image_preprocessing import DEFAULT_PREPROCESSING
from tfssl.serving import exporting, saved_model
from tfssl.serving.export_spec import ExportSpec

PROGRAMS = re.findall("```python\n(.*?)```", (helpers.ROOT / "docs/deployment.md").read_text(), re.DOTALL)
DOCUMENTED_TEXTS = ["A great film!", "Dull and far too long."]
# The first release documented this program.
FIXED_SIZE_PROGRAM = """
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("photos.onnx")
images = np.zeros([1, *session.get_inputs()[0].shape[1:]], np.uint8)
(probabilities,) = session.run(["probabilities"], {"images": images})
"""


def build_spec(model):
    return ExportSpec.from_classifier(model.classifier(), model.class_names, preprocessing=DEFAULT_PREPROCESSING)


class DocumentedProgramsTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()

    def run_program(self, program, blocked_modules=("tfssl", "keras", "tensorflow")):
        prologue = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))\n"
        command = [sys.executable, "-c", f"{prologue}{program}\nprint(probabilities.tolist())"]
        return json.loads(subprocess.check_output(command, cwd=self.root))

    def find_program(self, file_name):
        (program,) = [program for program in PROGRAMS if file_name in program]
        return program

    def write_photo(self, model):
        """Writes a rotated image of another size and aspect ratio than the model's, and returns its probabilities."""
        path = self.root / "photo.jpg"
        Image.fromarray(helpers.make_images(side=50)[0][0, :, :31]).save(path, exif=encode_exif(6))
        return model.predict(load_queries(path, (12, 12, 3), preprocessing=DEFAULT_PREPROCESSING).inputs, verbose=0)

    def test_every_program_is_covered(self):
        self.assertLen(PROGRAMS, 5)

    def test_saved_model(self):
        model = helpers.make_model()
        saved_model.write_saved_model(build_spec(model), self.root / "runs/photos/saved_model")
        expected = self.write_photo(model)
        program = self.find_program("saved_model") + "probabilities = answer['probabilities'].numpy()"
        self.assertAllClose(self.run_program(program, ("tfssl", "keras")), expected, atol=2e-3)

    def test_image_models(self):
        pytest.importorskip("tf2onnx")
        model = helpers.make_model()
        expected = self.write_photo(model)
        for format, file_name in (("onnx", "photos.onnx"), ("litert", "photos.tflite")):
            exporting.write_export(build_spec(model), self.root / file_name, format)
            self.assertAllClose(self.run_program(self.find_program(file_name)), expected, atol=2e-3)
        expected = model.predict(helpers.make_noise(1, 12, 12, 3) * 0, verbose=0)
        self.assertAllClose(self.run_program(FIXED_SIZE_PROGRAM), expected, atol=1e-5)

    def test_text_models(self):
        pytest.importorskip("tf2onnx")
        keras.utils.set_random_seed(0)
        backbone = tfssl.backbones.bag_of_words(helpers.make_texts()[0], topics=4)
        spec = build_spec(tfssl.JointModel(backbone, ["bad", "good"]))
        expected = spec.compute_expected_outputs(DOCUMENTED_TEXTS)["probabilities"]
        self.assertNotAllClose(expected[0], expected[1], atol=1e-3)
        for format, file_name in (("onnx", "reviews/model.onnx"), ("litert", "reviews/model.tflite")):
            exporting.write_export(spec, self.root / file_name, format)
            self.assertAllClose(self.run_program(self.find_program(file_name)), expected, atol=1e-4)
