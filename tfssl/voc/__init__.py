"""PASCAL VOC's classification, detection and segmentation tasks, on a backbone that was trained for another task."""

from tfssl.voc.base import Task
from tfssl.voc.classification import Classification
from tfssl.voc.detection import Detection
from tfssl.voc.segmentation import Segmentation

__all__ = ["TASKS", "Task"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Detection, Segmentation)}
