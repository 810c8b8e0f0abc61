"""easyfsl on Conv-4. With `is_tuned`, it is channels-last and pools before the ReLU, as tfssl's Conv-4 does."""

import pytorch_impl
import torch
import worker
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate
from pytorch_impl import DEVICE
from torch import nn
from torch.utils.data import DataLoader

EPISODE_COUNT = 600
TIMED_EPISODE_COUNT = 20

# easyfsl 1.5 passes `data_source`, which PyTorch has removed.
torch.utils.data.Sampler.__init__ = lambda self, data_source: None


class TensorDataset(torch.utils.data.Dataset):
    """Precomputed tensors without augmentation."""

    def __init__(self, inputs, labels):
        self.inputs = inputs
        self.labels = labels.tolist()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.inputs[index], self.labels[index]

    def get_labels(self):
        return self.labels

    def create_episode_loader(self, query_size, episode_count):
        sampler = TaskSampler(self, n_way=5, n_shot=5, n_query=query_size, n_tasks=episode_count)
        return DataLoader(self, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)


class Conv4(nn.Sequential):
    def __init__(self, is_tuned):
        relu = nn.ReLU(inplace=True)
        pool = nn.MaxPool2d(2)
        last_layers = [pool, relu] if is_tuned else [relu, pool]
        layers = []
        for channels in (3, 64, 64, 64):
            layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.BatchNorm2d(64), *last_layers]
        super().__init__(*layers, nn.Flatten())
        self.memory_format = pytorch_impl.get_memory_format(is_tuned)
        self.to(DEVICE, memory_format=self.memory_format)

    def forward(self, images):
        return super().forward(images.contiguous(memory_format=self.memory_format))


def create_episode_benchmark(path, mode, is_tuned):
    """Times a training episode (`train`), easyfsl's evaluation (`loop`) or evaluation on features (`features`)."""
    images, labels = worker.load_examples(path, 4000, class_count=20)
    dataset = TensorDataset(pytorch_impl.convert_images(images, False), labels)
    network = Conv4(is_tuned)
    model = PrototypicalNetworks(network)
    optimizer = torch.optim.Adam(network.parameters())
    training_episodes = iter(dataset.create_episode_loader(16, 10**6))

    def train_episode():
        support, support_labels, queries, query_labels, _ = next(training_episodes)
        optimizer.zero_grad()
        model.process_support_set(support, support_labels.to(DEVICE))
        loss = nn.functional.cross_entropy(model(queries), query_labels.to(DEVICE))
        loss.backward()
        optimizer.step()
        loss.item()

    def evaluate_features():
        with torch.no_grad():
            features = torch.cat([network.eval()(batch) for batch in dataset.inputs.split(128)])
        episodes = TensorDataset(features, labels).create_episode_loader(15, EPISODE_COUNT)
        evaluate(PrototypicalNetworks(), episodes, DEVICE, use_tqdm=False)

    if mode == "loop":  # All episodes take equally long, so the time of a few is scaled up.
        sample = worker.create_call_benchmark(
            lambda: evaluate(model, dataset.create_episode_loader(15, TIMED_EPISODE_COUNT), DEVICE, use_tqdm=False)
        )
        return worker.Benchmark(lambda count: EPISODE_COUNT / TIMED_EPISODE_COUNT * sample.measure(count))
    return worker.create_call_benchmark(train_episode if mode == "train" else evaluate_features)


if __name__ == "__main__":
    worker.serve_requests(globals())
