"""ImageNet weights for the papers' backbones, which differ a little from the networks that were pretrained."""

import torch
from torch import Tensor

from cgda.training.backbones import wide_stem

State = dict[str, Tensor]


def in_our_layout(backbone: str, state: State, size: int) -> State:
    """The state of timm's network of this name, for ours."""
    if backbone == "vgg16_bn":
        return _vgg_features(state)
    if backbone == "wide_resnet50_2" and wide_stem(size)[0] == 3:
        return state | {"conv1.weight": _three_taps(_three_taps(state["conv1.weight"], 2), 3)}
    return state


def _vgg_features(state: State) -> State:
    """Our convolutions have no bias, so each one's goes into the batch norm that follows it."""
    ours = {name.removeprefix("features."): tensor for name, tensor in state.items() if name.startswith("features.")}
    for norm in [int(name.partition(".")[0]) for name in ours if name.endswith("running_mean")]:
        ours[f"{norm}.running_mean"] = ours[f"{norm}.running_mean"] - ours.pop(f"{norm - 1}.bias")
    return ours


def _three_taps(kernel: Tensor, axis: int) -> Tensor:
    """Seven taps summed into three: the same filter, for an image with fewer pixels."""
    return torch.stack([taps.sum(axis) for taps in kernel.split([2, 3, 2], axis)], axis)
