"""RandAugment's `uda` and `fixmatch` policies as a loop over Pillow images, as in the papers' code."""

import functools
import random
import time

import numpy as np
import worker
from PIL import Image, ImageEnhance, ImageOps

FILL_COLOR = (125, 122, 113)
ENHANCERS = (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness)


def randomize_sign(value):
    return value if random.random() < 0.5 else -value


def apply_affine(image, shear_x=0, shift_x=0, shear_y=0, shift_y=0):
    return image.transform(image.size, Image.Transform.AFFINE, (1, shear_x, shift_x, shear_y, 1, shift_y))


def apply_cutout(image, fraction):
    half_size = fraction * min(image.size) / 2
    x = random.randrange(image.width)
    y = random.randrange(image.height)
    image.paste(FILL_COLOR, tuple(map(round, (x - half_size, y - half_size, x + half_size, y + half_size))))
    return image


def create_operations(get_enhancement_factor, shift_per_level):
    """Returns the operations that both policies have. Each takes an image and a level from 1 to 9."""

    def enhance_image(enhancer, image, level):
        return enhancer(image).enhance(get_enhancement_factor(level))

    return [
        *(functools.partial(enhance_image, enhancer) for enhancer in ENHANCERS),
        lambda image, level: ImageOps.autocontrast(image),
        lambda image, level: ImageOps.equalize(image),
        lambda image, level: ImageOps.posterize(image, 4 - int(0.4 * level)),
        lambda image, level: ImageOps.solarize(image, 256 - int(25.6 * level)),
        lambda image, level: image.rotate(randomize_sign(3 * level)),
        lambda image, level: apply_affine(image, shear_x=randomize_sign(0.03 * level)),
        lambda image, level: apply_affine(image, shear_y=randomize_sign(0.03 * level)),
        lambda image, level: apply_affine(image, shift_x=randomize_sign(shift_per_level * level * image.width)),
        lambda image, level: apply_affine(image, shift_y=randomize_sign(shift_per_level * level * image.height)),
    ]


POLICIES = {
    "uda": [
        *create_operations(lambda level: 0.1 + 0.18 * level, 1 / 32),
        lambda image, level: ImageOps.invert(image),
        lambda image, level: apply_cutout(image, level / 16),
    ],
    "fixmatch": [*create_operations(lambda level: 0.05 + 0.09 * level, 0.03), lambda image, level: image],
}


def augment_images(images, policy):
    """Augments in RGB, which is faster than the RGBA of UDA's own code."""
    augmented = []
    for pixels in images:
        image = Image.fromarray(pixels)
        for operation in random.choices(POLICIES[policy], k=2):
            if policy != "uda" or random.random() < 0.5:
                image = operation(image, random.randint(1, 9))
        augmented.append(np.asarray(apply_cutout(image, 0.5 if policy == "uda" else random.random() / 2)))
    return np.stack(augmented)


def create_randaugment_benchmark(path, policy, image_size, batch_size):
    images, _ = worker.load_examples(path, batch_size, image_size)
    return worker.create_call_benchmark(lambda: augment_images(images, policy), time.process_time)


if __name__ == "__main__":
    worker.serve_requests(globals())
