"""The usual loop: a DataLoader with workers, PIL transforms, float32, eager SGD and a weight average."""

import copy

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, mse_loss, one_hot
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from cgda.training.backbones import Network
from cgda.training.updates import seeded


class PlainNetwork(Network):
    """cgda's network, in PyTorch's default memory layout."""

    def __init__(self, job):
        with seeded(job.seed):
            super().__init__(job.training.backbone, job.labelled.spec)
        self.to(memory_format=torch.contiguous_format)

    def features(self, images):
        return self.body((images - 0.45) / 0.25)


class Views(Dataset):
    def __init__(self, pool, *views):
        self.images, self.labels, self.views = pool.images().transpose(0, 2, 3, 1), pool.labels, views

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        image = Image.fromarray(self.images[row])
        return *(view(image) for view in self.views), self.labels[row]


def view(size, *more):
    shift = transforms.RandomCrop(size, size // 8, padding_mode="reflect")
    return transforms.Compose([shift, transforms.RandomHorizontalFlip(), *more, transforms.ToTensor()])


def average_rate(job):
    """That of cgda's weight average."""
    return min(1.0, max(10 / job.training.steps, 0.001))


def mixmatch(network, images, labels, first, second, progress):
    with torch.no_grad():
        guessed = ((network(first).softmax(1) + network(second).softmax(1)) / 2) ** 2
        guessed /= guessed.sum(1, keepdim=True)
    classes, count = guessed.shape[1], len(images)
    inputs, targets = torch.cat([images, first, second]), torch.cat([one_hot(labels, classes), guessed, guessed])
    share, partners = np.random.beta(0.5, 0.5), torch.randperm(len(inputs))
    share = max(share, 1 - share)
    logits = network(share * inputs + (1 - share) * inputs[partners])
    targets = share * targets + (1 - share) * targets[partners]
    unlabelled = mse_loss(logits[count:].softmax(1), targets[count:])
    return cross_entropy(logits[:count], targets[:count]) + min(1, progress / 0.4) * classes * unlabelled


def fixmatch(network, images, labels, weak, strong, progress):
    with torch.no_grad():
        confidence, guessed = network(weak).softmax(1).max(1)
    logits, strong_logits = network(torch.cat([images, strong])).chunk(2)
    unlabelled = cross_entropy(strong_logits, guessed, reduction="none") * (confidence >= 0.95)
    return cross_entropy(logits, labels) + unlabelled.mean()


LOSSES = {"mixmatch": mixmatch, "fixmatch": fixmatch}


def plain_loop(job, device, workers):
    """A function that takes a step, and the averaged network. The two loaders share the workers."""
    training, weak = job.training, view(job.labelled.spec.size)

    def batches(pool, *views):
        sampler = RandomSampler(range(len(pool)), replacement=True, num_samples=10**8)
        options = {"num_workers": (workers + 1) // 2, "pin_memory": device.type == "cuda"}
        return iter(DataLoader(Views(pool, *views), training.batch, sampler=sampler, **options))

    second = view(job.labelled.spec.size, transforms.RandAugment()) if job.method == "fixmatch" else weak
    labelled, unlabelled = batches(job.labelled, weak), batches(job.unlabelled, weak, second)
    network = PlainNetwork(job).to(device)
    average = copy.deepcopy(network).eval()
    settings = {"momentum": 0.9, "nesterov": training.optimiser == "nesterov", "weight_decay": training.weight_decay}
    optimiser = torch.optim.SGD(network.parameters(), training.lr, **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, training.steps, training.lr / 100)

    def step():
        parts = (part.to(device) for part in (*next(labelled), *next(unlabelled)[:2]))
        loss = LOSSES[job.method](network, *parts, schedule.last_epoch / training.steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        for kept, live in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
            if kept.is_floating_point():
                kept.lerp_(live, average_rate(job))
        return loss.item()

    return step, average
