"""Checkpoints whose tensors are not laid out as today's modules are: fused for inference, or from an older release."""

from typing import Any

import torch
from torch import Tensor, nn

State = dict[str, Tensor]
# A fused block of several branches is one convolution. It becomes the first branch, and the second is silent.
BRANCHES = {"RepConv": ("conv1", "conv2"), "RepVGGDW": ("conv", "conv1")}


def is_fused(weights: State) -> bool:
    return not any(name.endswith(".bn.weight") for name in weights)


def in_layout_of(network: Any, weights: State) -> State:
    """Weights for `network` that compute what the checkpoint's did."""
    state = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    _restore_head(network, state)
    for name, module in network.named_modules():
        if (branches := BRANCHES.get(type(module).__name__)) and f"{name}.conv.weight" in state:
            first, second = (f"{name}.{branch}.conv" for branch in branches)
            silent = torch.zeros_like(network.get_submodule(second).weight)
            state |= {f"{first}.{part}": state.pop(f"{name}.conv.{part}") for part in ("weight", "bias")}
            state |= {f"{second}.weight": silent, f"{second}.bias": torch.zeros(len(silent))}
        elif isinstance(norm := getattr(module, "bn", None), nn.BatchNorm2d):
            _move_bias_into(norm, name, state)
    _check(state, network.state_dict())
    return state


@torch.no_grad()
def settle_norms(network: Any, images: Tensor) -> None:
    """Give each batch norm these images' statistics without changing its output.

    A fused checkpoint has lost them, and the first step of training would otherwise normalise its features away.
    """

    def settle(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
        slope = norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.bias += slope * (mean - norm.running_mean)
        norm.weight.copy_(slope * (variance + norm.eps).sqrt())
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(settle) for norm in norms]
    network.eval()(images)
    for hook in hooks:
        hook.remove()


def _restore_head(network: Any, state: State) -> None:
    """Fusing drops one of the two heads of YOLOv10 and 26. The other takes its place."""
    head = f"model.{len(network.model) - 1}."
    if hasattr(network.model[-1], "one2one_cv2"):
        for kept, dropped in ((f"{head}one2one_cv", f"{head}cv"), (f"{head}cv", f"{head}one2one_cv")):
            if not any(name.startswith(dropped) for name in state):
                state |= {name.replace(kept, dropped): state[name] for name in state if name.startswith(kept)}


def _move_bias_into(norm: nn.BatchNorm2d, block: str, state: State) -> None:
    """Today's convolutions have no bias. Fused ones do, and so do some in the released yolo12n.pt."""
    bias = state.pop(f"{block}.conv.bias", state.pop(f"{block}.conv_transpose.bias", None))
    if bias is not None:
        identity = nn.BatchNorm2d(norm.num_features).state_dict() | {"running_var": torch.ones_like(bias) - norm.eps}
        for part, tensor in identity.items():
            state.setdefault(f"{block}.bn.{part}", tensor)
        state[f"{block}.bn.running_mean"] = state[f"{block}.bn.running_mean"] - bias


def _check(state: State, expected: State) -> None:
    faults = {
        "missing": sorted(expected.keys() - state.keys()),
        "unknown": sorted(state.keys() - expected.keys()),
        "of another shape": [name for name in expected if name in state and state[name].shape != expected[name].shape],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]:
        raise ValueError(f"its tensors do not fit its architecture ({'; '.join(found)})")
