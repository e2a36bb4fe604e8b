"""Optimisers and weight averaging that keep all their state on the device."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


def make_optimiser(name: str, lr_factors: Mapping[nn.Module, float], weight_decay: float = 0.0, **options: Any) -> Any:
    """`lr_factors` gives each module's learning rate as a multiple of the one that `descend` is given."""
    device = next(next(iter(lr_factors)).parameters()).device
    parameters = [
        {"params": list(module.parameters()), "lr_factor": lr_factor, "lr": torch.zeros((), device=device)}
        for module, lr_factor in lr_factors.items()
    ]
    options |= {"weight_decay": weight_decay, "fused": True}
    if name == "adamw":
        return torch.optim.AdamW(parameters, capturable=device.type == "cuda", **options)
    return torch.optim.SGD(parameters, momentum=0.9, nesterov=name == "nesterov", **options)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, lr: Tensor) -> None:
    """One step down `loss`, in the optimiser's own parameters only."""
    for group in optimiser.param_groups:
        group["lr"].copy_(lr * group["lr_factor"])
    optimiser.zero_grad()
    loss.backward(inputs=[parameter for group in optimiser.param_groups for parameter in group["params"]])
    optimiser.step()


def cosine(progress: Tensor, warmup: float = 0.0) -> Tensor:
    """The learning rate's factor: from 1 to a hundredth, after an optional linear rise."""
    factor = 0.01 + 0.99 * (1 + torch.cos(math.pi * progress)) / 2
    return factor * (0.01 + progress / warmup).clamp(max=1) if warmup else factor


def frozen_copy(module: Module) -> Module:
    return copy.deepcopy(module).requires_grad_(False).eval()


@torch.no_grad()
def update_average(average: nn.Module, live: nn.Module, steps: int) -> None:
    """Move an exponential average towards the live weights. It remembers a tenth of the budget, 1,000 steps at most."""
    torch._foreach_lerp_(_floats(average), _floats(live), min(1.0, max(10 / steps, 0.001)))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build networks from this seed, leaving the caller's random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _floats(module: nn.Module) -> list[Tensor]:
    """What is learnt. A buffer that is not saved is a cache, which may change its shape."""
    saved = dict.fromkeys(module.state_dict(keep_vars=True).values())  # tied weights once
    return [tensor for tensor in saved if tensor.is_floating_point()]
