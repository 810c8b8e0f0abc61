import keras
import numpy as np

from tests import helpers
from tfssl.data import Examples
from tfssl.evaluation import calibration
from tfssl.report import charts, figures


def get_legend_entries(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


class ChartsTest(helpers.TestCase):
    def test_training_curves_have_legends(self):
        logs = [{"step": 1, "loss/supervised": 1.0, "learning_rate": 0.1, "pseudo_label_counts": list(range(12))}]
        losses, pseudo_labels = charts.draw_training_curves(logs, "abcdefghijkl").values()
        self.assertEqual(get_legend_entries(losses), ["supervised"])
        self.assertEqual(get_legend_entries(pseudo_labels)[::5], ["3. c", "8. h", "other classes"])

    def test_precision_recall_marks_the_predictions(self):
        probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.2, 0.8]])
        figure = charts.draw_precision_recall(probabilities, np.array([0, 0, 1, 1]), [1], "ab")
        self.assertAllClose(figure.axes[0].lines[1].get_xydata(), [[1, 2 / 3]])
        self.assertEqual(get_legend_entries(figure), ["2. b", "the model's predictions"])

    def test_reliability_has_a_legend(self):
        figure = charts.draw_reliability(calibration.Reliability(np.ones(1), np.ones(1), 0))
        self.assertLen(get_legend_entries(figure), 2)

    def test_class_names_are_not_parsed_and_need_glyphs(self):
        names = ["$x^$", "日本語", "_a"]
        self.assertEqual([charts.format_class(label, names) for label in range(3)], [r"1. \$x^\$", "class 2", "3. _a"])


class FiguresTest(helpers.TestCase):
    def test_transformer_gets_no_convolutional_figure_and_loses_an_old_one(self):
        images = keras.Input((12, 12, 3))
        patches = keras.layers.Conv2D(4, 4, 4)(keras.layers.Rescaling(1 / 255)(images))
        backbone = keras.Model(images, keras.layers.Reshape((9, 4))(patches)[:, 0])
        directory = self.create_temp_directory()
        (directory / "attention.png").touch()
        model = figures.ModelVisualization("uda", backbone, backbone, np.random.default_rng(0).random((21, 4)))
        figures.save_model_figures([model], Examples(*helpers.make_images(21)), directory, "abc")
        self.assertEqual([path.name for path in directory.iterdir()], ["tsne.png"])
