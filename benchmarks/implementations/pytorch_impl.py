"""Plain PyTorch on tfssl's architectures, with precomputed batches. `is_tuned` selects the channels-last layout."""

import torch
import worker
from torch import nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEAD_SIZES = {"rotnet": [4], "lorot": [10, 16]}
torch.backends.cudnn.benchmark = True


def get_memory_format(is_tuned):
    return torch.channels_last if is_tuned else torch.contiguous_format


def convert_images(images, is_tuned):
    normalized = torch.tensor(images).permute(0, 3, 1, 2) / 64 - 2
    return normalized.to(DEVICE).contiguous(memory_format=get_memory_format(is_tuned))


class SmallConvnet(nn.Module):
    """tfssl's `small_convnet`, optionally with SWWAE's decoder. Its outputs have the keys that semilearn reads."""

    def __init__(self, class_count=10, has_decoder=False):
        super().__init__()
        widths = [(3, 32), (32, 64), (64, 128), (128, 128)]
        decoder_widths = widths[:3] if has_decoder else []
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1, bias=False) for a, b in widths)
        self.norms = nn.ModuleList(nn.BatchNorm2d(b) for _, b in widths)
        self.decoder = nn.ModuleList(nn.Conv2d(b, a, 3, padding=1) for a, b in decoder_widths)
        self.head = nn.Linear(128, class_count)

    def forward(self, x):
        levels = []
        switches = []
        for convolution, norm in zip(self.convolutions[:3], self.norms, strict=False):
            levels.append(x)
            x, indices = functional.max_pool2d(convolution(x), 2, return_indices=True)
            x = norm(x).relu_()
            switches.append(indices)
        features = self.norms[3](self.convolutions[3](x)).relu_().mean((2, 3))
        reconstruction_loss = 0
        for block, level, indices in reversed(list(zip(self.decoder, levels, switches, strict=False))):
            x = block(functional.max_unpool2d(x, indices, 2)).relu_()
            reconstruction_loss += functional.mse_loss(x, level)
        return {"logits": self.head(features), "feat": features, "reconstruction_loss": reconstruction_loss}

    def no_weight_decay(self):
        return []


def create_step_benchmark(path, method, network, batch_size, is_tuned):
    images, labels = worker.load_examples(path, batch_size)
    inputs = convert_images(images, is_tuned)
    targets = torch.tensor(labels % 4).long().to(DEVICE)
    head_sizes = HEAD_SIZES.get(method, [10])
    if network == "wide_resnet":
        from semilearn.nets import wrn_28_2

        model = wrn_28_2(num_classes=10)
    else:
        model = SmallConvnet(sum(head_sizes), has_decoder=method == "swwae")
    model.to(DEVICE, memory_format=get_memory_format(is_tuned))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def run_step():
        optimizer.zero_grad()
        outputs = model(inputs)
        loss = sum(functional.cross_entropy(logits, targets) for logits in outputs["logits"].split(head_sizes, 1))
        loss += outputs.get("reconstruction_loss", 0)
        loss.backward()
        optimizer.step()
        loss.item()

    return worker.create_call_benchmark(run_step)


def create_unpooling_benchmark(shape, is_tuned):
    inputs = convert_images(torch.rand(shape).numpy(), is_tuned).requires_grad_()
    output_gradients = convert_images(torch.rand(shape).numpy(), is_tuned)

    def run_pass():
        outputs = functional.max_unpool2d(*functional.max_pool2d(inputs, 2, return_indices=True), 2)
        torch.autograd.grad(outputs, inputs, output_gradients)[0][0, 0, 0, 0].item()

    return worker.create_call_benchmark(run_pass)


if __name__ == "__main__":
    worker.serve_requests(globals())
