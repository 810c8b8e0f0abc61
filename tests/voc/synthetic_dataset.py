"""A small data set in VOC's layout: red boxes and blue discs on noise."""

import numpy as np
from PIL import Image, ImageDraw

from tests import helpers

OBJECT_TEMPLATE = (
    "<object><name>{}</name><difficult>{}</difficult>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
CLASS_STYLES = {1: ("box", "rectangle", "red"), 2: ("disc", "ellipse", "blue")}


def format_annotation(*objects, size=(96, 64)):
    size_element = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{size_element}{''.join(OBJECT_TEMPLATE.format(*values) for values in objects)}</annotation>"


def write_dataset(root, image_count=40):
    rng = np.random.default_rng(0)
    for name in ("JPEGImages", "Annotations", "SegmentationClass"):
        (root / name).mkdir(parents=True)
    (root / "class_names.txt").write_text("background\nbox\ndisc\n")
    for index in range(image_count):
        image = Image.fromarray(helpers.make_noise(64, 96, 3, seed=index) // 3)
        mask = Image.new("L", (96, 64))
        objects = []
        for label in [(1,), (2,), (1, 2)][index % 3]:
            left = rng.integers(0, 20) + 48 * ((label + index) % 2)
            top = rng.integers(0, 30)
            box = (left, top, left + rng.integers(20, 28), top + rng.integers(20, 32))
            class_name, shape, color = CLASS_STYLES[label]
            getattr(ImageDraw.Draw(image), shape)(box, color)
            getattr(ImageDraw.Draw(mask), shape)(box, label, outline=255)
            objects.append((class_name, 0, *np.add(box, 1)))
        image.save(root / f"JPEGImages/{index}.jpg")
        mask.save(root / f"SegmentationClass/{index}.png")
        (root / f"Annotations/{index}.xml").write_text(format_annotation(*objects))
    return root
