"""The memory that training will take on a GPU, counted on torch's meta device, which computes nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cgda.config.schema import Config, Training
from cgda.data.pools import CropSpec
from cgda.experiment.arms import ARMS
from cgda.training.backbones import Network

Footprint = Callable[[int], float]  # bytes at a batch size
IMAGES_WITH_GRADIENTS = {"supervised": 1, "mixup": 1, "fixmatch": 2, "freematch": 2}  # per labelled one; otherwise 3
COPIES_OF_WEIGHTS = 6  # live, averaged, best, gradients, and up to two moments
BF16_SHARE = 0.65  # of the maps' size in float32; norms and casts keep some in both
BACKWARD = 1.1  # the maps' gradients, a few layers at a time


def papers_arms(config: Config, bf16: bool) -> Footprint:
    methods = [ARMS[name].method for name in config.arms if ARMS[name].stage != "recommended"]
    methods += ["mixmatch"] if config.sweeps.k or config.sweeps.gamma or config.sweeps.beta else ["supervised"]
    return _classifier(config.train, config.crops.size, methods, bf16)


def recommended(config: Config, bf16: bool) -> Footprint | None:
    settings = config.recommended
    return _classifier(settings, settings.size, [settings.method], bf16) if "recommended" in config.arms else None


def detector(config: Config, bf16: bool) -> Footprint | None:
    settings = config.detector
    if settings.model is None or settings.detections or not settings.steps:
        return None
    from cgda.detection.yolo.weights import initial_network

    return _footprint(initial_network(settings.model, to_train=True, seed=0), settings.size, 1, bf16)


FOOTPRINTS = {"train": papers_arms, "recommended": recommended, "detector": detector}


def _classifier(training: Training, size: int, methods: list[Any], bf16: bool) -> Footprint:
    network = Network(training.backbone, CropSpec(classes=("a", "b"), channels=3, size=size))
    return _footprint(network, size, max(IMAGES_WITH_GRADIENTS.get(method, 3) for method in methods), bf16)


def _footprint(network: nn.Module, size: int, images: int, bf16: bool) -> Footprint:
    network = network.to("meta").train()
    weights = COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in network.parameters())
    maps = (_kept_for_backward(network, 4, size) - _kept_for_backward(network, 2, size)) / 2
    return lambda batch: weights + batch * images * maps * BACKWARD * (BF16_SHARE if bf16 else 1)


def _kept_for_backward(network: nn.Module, count: int, size: int) -> int:
    storages = set()

    def note(tensor: Tensor) -> None:
        storages.add(tensor.untyped_storage())

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
        network(torch.empty(count, 3, size, size, device="meta"))
    return sum(storage.nbytes() for storage in storages)
