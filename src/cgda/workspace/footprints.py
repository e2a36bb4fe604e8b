"""The memory that training will take on a GPU, counted on torch's meta device, which computes nothing."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cgda.config.schema import Config, Training
from cgda.data.pools import CropSpec
from cgda.experiment.arms import ARMS, RECIPE_ARMS, arms_to_run
from cgda.recipe.limits import frozen_weights
from cgda.training.backbones import Network, build_backbone
from cgda.training.weight_names import timm_name

Footprint = Callable[[int], float]  # bytes at a batch size
IMAGES_WITH_GRADIENTS = {"supervised": 1, "mixup": 1, "fixmatch": 2, "freematch": 2}  # per labelled one; otherwise 3
COPIES_OF_WEIGHTS = 6  # live, averaged, best, gradients, and up to two moments
BF16_SHARE = 0.65  # of the maps' size in float32; norms and casts keep some in both
BACKWARD = 1.1  # the maps' gradients, a few layers at a time


def papers_arms(config: Config, bf16: bool) -> Footprint:
    sweeps, methods = config.sweeps, [ARMS[arm].method for arm in arms_to_run(config) if arm not in RECIPE_ARMS]
    methods += ["mixmatch"] if sweeps.k or sweeps.gamma or sweeps.beta or sweeps.choose else []
    methods = [config.losses.method if method == "mixmatch" else method for method in methods]
    return _classifier(config.train, config.crops.size, methods, bf16)


def recommended(config: Config, bf16: bool) -> Footprint | None:
    """The frozen networks stay on the card while the other is fine-tuned."""
    settings = config.recommended
    if settings.choose == "frozen" or RECIPE_ARMS.isdisjoint(arms_to_run(config)):
        return None
    with torch.device("meta"):
        names = [timm_name(weights).partition(".")[0] for weights in frozen_weights(settings)]
        frozen = sum(_weight_bytes(build_backbone(name, 3, settings.frozen_size)[0]) for name in names)
    tuned = _classifier(settings, settings.size, [settings.method], bf16)
    return lambda batch: frozen + tuned(batch)


def detector(config: Config, bf16: bool) -> Footprint | None:
    settings = config.detector
    if settings.model is None or settings.detections or not settings.steps:
        return None
    from cgda.detection.yolo.weights import initial_network

    return _footprint(initial_network(settings.model, to_train=True, seed=0), settings.size, 1, bf16)


FOOTPRINTS = {"train": papers_arms, "recommended": recommended, "detector": detector}


def _weight_bytes(network: nn.Module) -> int:
    return sum(weight.nbytes for weight in network.parameters())


def _classifier(training: Training, size: int, methods: list[str], bf16: bool) -> Footprint:
    network = Network(training.backbone, CropSpec(classes=("a", "b"), channels=3, size=size))
    return _footprint(network, size, max(IMAGES_WITH_GRADIENTS.get(method, 3) for method in methods), bf16)


def _footprint(network: nn.Module, size: int, images: int, bf16: bool) -> Footprint:
    network = network.to("meta").train()
    weights = COPIES_OF_WEIGHTS * _weight_bytes(network)
    maps = (_kept_for_backward(network, 4, size) - _kept_for_backward(network, 2, size)) / 2
    return lambda batch: weights + batch * images * maps * BACKWARD * (BF16_SHARE if bf16 else 1)


def _kept_for_backward(network: nn.Module, count: int, size: int) -> int:
    storages = set()

    def note(tensor: Tensor) -> None:
        storages.add(tensor.untyped_storage())

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
        network(torch.empty(count, 3, size, size, device="meta"))
    return sum(storage.nbytes() for storage in storages)
