"""semilearn. With `is_tuned`, it is channels-last and runs one forward pass for each view."""

import math
import time

import numpy as np
import pytorch_impl
import semilearn
import torch
import worker
from pytorch_impl import DEVICE
from semilearn.core.utils import ALGORITHMS
from semilearn.datasets.augmentation import RandAugment
from semilearn.datasets.cv_datasets.datasetbase import BasicDataset
from torchvision import transforms

DEFAULTS = {"net": "wrn_28_2", "num_classes": 10, "optim": "SGD", "lr": 0.03, "distributed": False, "amp": False}
BATCH_KEYS = ("x_lb", "y_lb", "x_ulb_w", "x_ulb_s")


def create_algorithm(name, build_network, is_tuned, **settings):
    """Returns semilearn's algorithm without its data loaders, which would download their data."""
    overrides = {"set_dataset": lambda self: {}, "set_data_loader": lambda self: {}}
    algorithm_class = type("AlgorithmWithoutData", (ALGORITHMS[name],), overrides)
    gpu = 0 if DEVICE == "cuda" else None
    config = semilearn.get_config({"algorithm": name, "use_cat": not is_tuned, "gpu": gpu, **DEFAULTS, **settings})
    algorithm = algorithm_class(config, build_network)
    algorithm.model.to(DEVICE, memory_format=pytorch_impl.get_memory_format(is_tuned)).train()
    return algorithm


def run_step(algorithm, *batch, use_bfloat16):
    with torch.autocast(DEVICE, torch.bfloat16, use_bfloat16):  # semilearn's own `amp` supports only GPUs.
        algorithm.out_dict, algorithm.log_dict = algorithm.train_step(*batch)
    algorithm.hooks_dict["ParamUpdateHook"].after_train_step(algorithm)


def create_uda_benchmark(path, image_size, labeled_size, unlabeled_size, is_tuned, use_bfloat16=False):
    """Times the step alone, on precomputed batches."""
    algorithm = create_algorithm("uda", semilearn.get_net_builder("wrn_28_2", False), is_tuned, p_cutoff=0.8)
    images, labels = worker.load_examples(path, labeled_size + 2 * unlabeled_size, image_size)
    sizes = [labeled_size, unlabeled_size, unlabeled_size]
    labeled, weak, strong = pytorch_impl.convert_images(images, is_tuned).split(sizes)
    targets = torch.tensor(labels[:labeled_size]).long().to(DEVICE)
    return worker.create_call_benchmark(
        lambda: run_step(algorithm, labeled, targets, weak, strong, use_bfloat16=use_bfloat16)
    )


def convert_to_rgb(images):
    return np.broadcast_to(np.reshape(images, (*images.shape[:3], -1)), (*images.shape[:3], 3)).copy()


def iterate_batches(method, images, labels, batch_size, is_unlabeled):
    crop = [transforms.RandomCrop(images.shape[1], 2, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
    normalize = [transforms.ToTensor(), transforms.Normalize(128 / 255, 64 / 255)]
    weak = transforms.Compose(crop + normalize)
    strong = transforms.Compose([*crop, RandAugment(3, 5), *normalize])
    dataset = BasicDataset(method, images, labels.astype(int), 10, weak, is_unlabeled, strong_transform=strong)
    while True:
        yield from torch.utils.data.DataLoader(dataset, batch_size, shuffle=True, drop_last=True)


def move_to_device(tensor):
    tensor = tensor.to(DEVICE)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def create_accuracy_benchmark(path, labels_per_class, method, use_bfloat16):
    """Trains `small_convnet` for a number of seconds, with tfssl's batch sizes and a cosine schedule of that length."""
    with np.load(path) as arrays:
        images = convert_to_rgb(arrays["x_train"])
        labels = arrays["y_train"]
        test_images = convert_to_rgb(arrays["x_test"])
        test_labels = arrays["y_test"]
    labeled_indices = np.concatenate([np.flatnonzero(labels == label)[:labels_per_class] for label in range(10)])

    def train_model(seconds):
        torch.manual_seed(0)
        algorithm = create_algorithm(method, lambda **_: pytorch_impl.SmallConvnet(), True, ema_p=0.99)
        algorithm.scheduler = None
        labeled_batches = iterate_batches(method, images[labeled_indices], labels[labeled_indices], 32, False)
        unlabeled_batches = iterate_batches(method, images, labels, 64, True)
        start = time.perf_counter()
        progress = 0
        while progress < 1:
            for group in algorithm.optimizer.param_groups:
                group["lr"] = 0.03 * (1 + math.cos(math.pi * progress))
            batch = next(labeled_batches)
            if method != "supervised":
                batch |= next(unlabeled_batches)
            tensors = [move_to_device(batch[key]) for key in BATCH_KEYS if key in batch]
            run_step(algorithm, *tensors, use_bfloat16=use_bfloat16)
            progress = (time.perf_counter() - start) / seconds
        with torch.no_grad():
            test_batches = pytorch_impl.convert_images(test_images, True).split(256)
            logits = torch.cat([algorithm.model.eval()(batch)["logits"] for batch in test_batches])
        return seconds, float((logits.argmax(1).cpu().numpy() == test_labels).mean())

    return worker.Benchmark(train_model, needs_warmup=False)


if __name__ == "__main__":
    worker.serve_requests(globals())
