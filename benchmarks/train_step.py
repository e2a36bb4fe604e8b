"""Time a MixMatch step of cgda beside a plain PyTorch loop, in one run.

The plain loop is the usual one: a DataLoader with workers, PIL transforms, float32, eager SGD and a weight average.
Both sides train the same network on the same random images, in alternating rounds.
"""

import argparse
import copy
import json
import os
import statistics
import time

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, mse_loss, one_hot
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from cgda.config import Losses, Training
from cgda.data.pools import CropSpec, Pool
from cgda.training.backbones import Network
from cgda.training.devices import has_bf16, resolve_device
from cgda.training.jobs import ClassifierLearner, Job
from cgda.training.loop import EAGER_STEPS, Stepper

CLASSES = 10
ROUNDS = 3


class Views(Dataset):
    def __init__(self, pool, views):
        self.images, self.labels, self.views = pool.images().transpose(0, 2, 3, 1), pool.labels, views
        size = pool.spec.size
        shift = transforms.RandomCrop(size, size // 8, padding_mode="reflect")
        self.transform = transforms.Compose([shift, transforms.RandomHorizontalFlip(), transforms.ToTensor()])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        image = Image.fromarray(self.images[row])
        return *(self.transform(image) for _ in range(self.views)), self.labels[row]


class PlainNetwork(Network):
    """cgda's network, in PyTorch's default memory layout."""

    def __init__(self, backbone, spec):
        super().__init__(backbone, spec)
        self.to(memory_format=torch.contiguous_format)

    def features(self, images):
        return self.body((images - 0.45) / 0.25)


def plain_step(job, device, workers):
    def batches(pool, views):
        sampler = RandomSampler(range(len(pool)), replacement=True, num_samples=10**8)
        options = {"num_workers": max(1, workers // 2), "pin_memory": device.type == "cuda"}
        return iter(DataLoader(Views(pool, views), job.training.batch, sampler=sampler, **options))

    labelled, unlabelled = batches(job.labelled, 1), batches(job.unlabelled, 2)
    network = PlainNetwork(job.training.backbone, job.labelled.spec).to(device)
    average = copy.deepcopy(network)
    optimiser = torch.optim.SGD(network.parameters(), 0.03, momentum=0.9, weight_decay=5e-4)

    def step():
        images, labels = (part.to(device) for part in next(labelled))
        first, second, _ = (part.to(device) for part in next(unlabelled))
        with torch.no_grad():
            guessed = ((network(first).softmax(1) + network(second).softmax(1)) / 2) ** 2
            guessed /= guessed.sum(1, keepdim=True)
        inputs, targets = torch.cat([images, first, second]), torch.cat([one_hot(labels, CLASSES), guessed, guessed])
        share, partners = np.random.beta(0.5, 0.5), torch.randperm(len(inputs))
        share = max(share, 1 - share)
        logits = network(share * inputs + (1 - share) * inputs[partners])
        targets, count = share * targets + (1 - share) * targets[partners], len(images)
        loss = cross_entropy(logits[:count], targets[:count])
        loss = loss + CLASSES * mse_loss(logits[count:].softmax(1), targets[count:])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            for kept, live in zip(average.parameters(), network.parameters(), strict=True):
                kept.lerp_(live, 0.001)
        return loss.item()

    return step


def random_job(backbone, size, batch, seed=0):
    rng, spec = np.random.default_rng(seed), CropSpec(classes=tuple(map(str, range(CLASSES))), channels=3, size=size)
    pool = Pool.of(spec, rng.integers(0, 256, (4096, *spec.shape), np.uint8), "noise", rng.integers(0, CLASSES, 4096))
    return Job("mixmatch", Training(backbone=backbone, batch=batch, steps=10**5), Losses(), seed, pool, pool, pool)


def milliseconds(step, count, device):
    start = time.perf_counter()
    for _ in range(count):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def side_by_side(steps, count, device):
    """The median milliseconds of each named step function, timed in alternating rounds after a warm-up."""
    for step in steps.values():
        milliseconds(step, EAGER_STEPS + 10 if device.type == "cuda" else 1, device)
    rounds = [{name: milliseconds(step, count, device) for name, step in steps.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in steps}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="vgg16_bn")
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, help="per round; by default 100 on a GPU and 2 on a CPU")
    parser.add_argument("--workers", type=int, default=min(12, os.cpu_count()))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    device, job = resolve_device(options.device), random_job(options.backbone, options.size, options.batch)
    steps = {"plain_ms": plain_step(job, device, options.workers), "cgda_ms": Stepper(ClassifierLearner(job, device))}
    times = side_by_side(steps, options.steps or (100 if device.type == "cuda" else 2), device)
    result = {"device": device.type, "ratio": times["plain_ms"] / times["cgda_ms"], **times, "bf16": has_bf16(device)}
    result |= {"backbone": options.backbone, "size": options.size, "batch": options.batch}
    print(json.dumps(result) if options.json else "\n".join(f"{name}: {value}" for name, value in result.items()))


if __name__ == "__main__":
    main()
