"""Times UDA's step on WRN-28-2 with 64 + 448 images in PyTorch, as the baseline of the replayed step.

    python -m benchmarks.replay.pytorch_uda [VARIANT ...]

The batches are already on the GPU and are not augmented. The step has the structure of tfssl's: one pass without
gradients over the clean images, one pass with gradients over the labelled and the augmented images, fused Nesterov SGD
and a multi-tensor EMA update. The host never waits for the device within a round.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LABELED_SIZE = 64
UNLABELED_SIZE = 448
ROUND_COUNT = 5
STEPS_PER_ROUND = 20


class Variant(NamedTuple):
    use_bfloat16: bool
    memory_format: torch.memory_format
    use_compile: bool = False


VARIANTS = {
    "float32": Variant(False, torch.contiguous_format),  # cuDNN uses TensorFloat-32, which is PyTorch's default.
    "float32_channels_last": Variant(False, torch.channels_last),
    "bfloat16_channels_last": Variant(True, torch.channels_last),
    "bfloat16_compiled": Variant(True, torch.channels_last, use_compile=True),
}


class ResidualBlock(nn.Module):
    def __init__(self, input_width: int, width: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.BatchNorm2d(input_width),
            nn.ReLU(inplace=True),
            nn.Conv2d(input_width, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(input_width, width, 1, stride, bias=False) if input_width != width else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.residual(x)


def build_wide_resnet() -> nn.Module:
    layers = [nn.Conv2d(3, 16, 3, 1, 1, bias=False)]
    for input_width, width, stride in ((16, 32, 1), (32, 64, 2), (64, 128, 2)):
        layers += [ResidualBlock(input_width, width, stride), *(ResidualBlock(width, width, 1) for _ in range(3))]
    head = [nn.BatchNorm2d(128), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    return nn.Sequential(*layers, *head)


def create_step(variant: Variant) -> Callable[[], None]:
    model = build_wide_resnet().to(DEVICE, memory_format=variant.memory_format)
    optimizer = torch.optim.SGD(model.parameters(), 0.03, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    weights = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    averages = [tensor.clone() for tensor in weights]
    clean_images, training_images = (
        torch.randn(size, 3, 32, 32, device=DEVICE).contiguous(memory_format=variant.memory_format)
        for size in (UNLABELED_SIZE, LABELED_SIZE + UNLABELED_SIZE)
    )
    labels = torch.randint(10, (LABELED_SIZE,), device=DEVICE)

    def compute_loss() -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, variant.use_bfloat16):
            with torch.no_grad():
                clean_logits = model(clean_images).float()
            labeled_logits, augmented_logits = model(training_images).float().split([LABELED_SIZE, UNLABELED_SIZE])
        mask = clean_logits.softmax(-1).amax(-1) > 0.8
        targets = (clean_logits / 0.4).softmax(-1)
        divergence = functional.kl_div(augmented_logits.log_softmax(-1), targets, reduction="none").sum(-1)
        return functional.cross_entropy(labeled_logits, labels) + (mask * divergence).mean()

    loss_function = torch.compile(compute_loss, dynamic=False) if variant.use_compile else compute_loss

    def run_step() -> None:
        optimizer.zero_grad()
        loss_function().backward()
        optimizer.step()
        torch._foreach_lerp_(averages, weights, 0.001)

    return run_step


def time_round(run_step: Callable[[], None]) -> float:
    """Returns the milliseconds for one step."""
    start = time.perf_counter()
    for _ in range(STEPS_PER_ROUND):
        run_step()
    torch.cuda.synchronize()
    return round(1000 * (time.perf_counter() - start) / STEPS_PER_ROUND, 3)


def main(*names: str) -> None:
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name(), torch.__version__, flush=True)
    for name in names or VARIANTS:
        run_step = create_step(VARIANTS[name])
        time_round(run_step)
        milliseconds = [time_round(run_step) for _ in range(ROUND_COUNT)]
        summary = {"milliseconds": statistics.median(milliseconds), "range": [min(milliseconds), max(milliseconds)]}
        print(json.dumps({"name": f"pytorch_{name}", **summary}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
