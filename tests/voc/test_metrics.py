import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import average_precision_score, jaccard_score

from tests import helpers
from tfssl.voc import metrics
from tfssl.voc.samples import VOID, Objects


def create_coco_dataset(boxes_by_image, **columns):
    annotations = [
        {"image_id": image, "category_id": 0, "iscrowd": 0, "bbox": [*box[:2], *(box[2:] - box[:2])], "area": 1}
        | {name: values[image][index] for name, values in columns.items()}
        for image, boxes in enumerate(boxes_by_image)
        for index, box in enumerate(boxes)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(boxes_by_image))],
        "categories": [{"id": 0}],
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


class MetricsTest(helpers.TestCase):
    def test_average_precision_is_interpolated(self):
        matches = (np.array([1, 0, 0, 1, 1]), -np.arange(5), 4)
        self.assertAllClose(metrics.compute_average_precision(*matches), (1 + 0.6 + 0.6) / 4)
        self.assertAllClose(metrics.compute_average_precision(*matches, eleven_points=True), (3 + 5 * 0.6) / 11)

    def test_average_precision_agrees_with_scikit_learn_for_decreasing_precision(self):
        is_positive = np.array([1, 1, 0, 1, 0, 0, 1])
        expected = average_precision_score(is_positive, -np.arange(7))
        self.assertAllClose(metrics.compute_average_precision(is_positive, -np.arange(7), 4), expected)

    def test_detection_agrees_with_pycocotools(self):
        rng = np.random.default_rng(0)
        grid = np.array([[100.0 * i, 0, 100 * i + 40, 40] for i in range(6)])
        truth = [Objects(grid[: n % 6], np.zeros(n % 6), rng.random(n % 6) < 0.25) for n in range(40)]
        exact_boxes = [np.concatenate([grid[rng.random(6) < 0.8], t.boxes[~t.difficult][:1]]) for t in truth]
        detections = [(boxes + rng.normal(0, 6, boxes.shape), rng.random(len(boxes))) for boxes in exact_boxes]
        evaluator = COCOeval(
            # An area beyond COCO's range makes COCO ignore a difficult object, as VOC does.
            create_coco_dataset([t.boxes for t in truth], area=[1e11 * t.difficult for t in truth]),
            create_coco_dataset([boxes for boxes, _ in detections], score=[scores for _, scores in detections]),
            "bbox",
        )
        evaluator.params.iouThrs = [0.5]
        for point_count, eleven_points, tolerance in ((11, True, 1e-9), (10_001, False, 1e-3)):
            evaluator.params.recThrs = np.linspace(0, 1, point_count)
            evaluator.evaluate()
            evaluator.accumulate()
            actual = metrics.compute_average_precision(*metrics.match_detections(truth, detections), eleven_points)
            self.assertBetween(actual, 0.1, 0.9)
            self.assertAllClose(actual, evaluator.eval["precision"][0, :, 0, 0, -1].mean(), atol=tolerance)

    def test_iou_excludes_void_pixels(self):
        truth = np.random.default_rng(0).choice([0, 1, 2, VOID], 500)
        predicted = np.arange(500) % 3
        expected = jaccard_score(truth[truth != VOID], predicted[truth != VOID], average=None)
        confusion = metrics.compute_confusion_matrix(truth, predicted, 4)
        self.assertAllClose(metrics.compute_class_ious(confusion), [*expected, np.nan])
