"""Fits the detector. Each step's batch is drawn from the seed and the step alone, so resuming is exact."""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cgda.data.prefetch import on_threads
from cgda.detection.yolo.batches import Batch, Frame, as_input, draw_batch, spool
from cgda.detection.yolo.layouts import settle_norms
from cgda.detection.yolo.library import build_loss
from cgda.detection.yolo.weights import initial_network, save_detector
from cgda.errors import CgdaError
from cgda.progress import progress
from cgda.storage import replacing
from cgda.training.devices import fastest_convolutions, mixed_precision

CHECKPOINT_SECONDS = 30
REPORTS = 100  # calls of `on_loss` in a long run, roughly


def fit_detector(
    frames: Iterable[Frame],
    *,
    model: str | torch.nn.Module,
    steps: int,
    batch: int,
    size: int,
    lr: float,
    seed: int,
    device: torch.device,
    out: Path,
    scratch: Path,
    on_loss: Callable[[int, dict[str, float]], None],
    window: int | None = None,
) -> None:
    """Train `model`, a network or what `detector.model` names, on grey or RGB frames, and save it in `out`.

    It learns from mosaics of whole frames, or from squares of the side `window`. With no steps, weights are saved as
    they are. `scratch` holds the checkpoint, and must belong to these arguments alone. A resumed run first repeats its
    earlier calls of `on_loss`, so the curve is always whole.
    """
    network: Any = named_network(model, steps, size, seed) if isinstance(model, str) else model
    if steps:
        scratch.mkdir(parents=True, exist_ok=True)
        spooled = spool(frames, size, scratch)
        network.to(device, memory_format=torch.channels_last)

        def batch_at(step: int) -> Batch:
            return draw_batch(spooled, batch, window or size, np.random.default_rng([seed, step]), bool(window))

        if network.lacks_statistics:
            settle_norms(network, as_input(batch_at(0)[0], device))
            network.lacks_statistics = False
        # A GPU takes less time over a batch than one core takes to draw it. A CPU has no core to spare.
        batches_at: Callable[..., Iterable[Any]]
        batches_at = partial(on_threads, batch_at) if device.type == "cuda" else partial(map, batch_at)
        with fastest_convolutions():
            _train(network, batches_at, steps, lr, scratch / "checkpoint.pt", on_loss)
    save_detector(network, size, out)


def named_network(model: str, steps: int, size: int, seed: int) -> Any:
    if not steps and not model.endswith(".pt"):
        raise CgdaError(
            f"detector.steps is 0, but {model} is untrained. Raise it, or set detector.model to a .pt file."
        )
    network = initial_network(model, to_train=steps > 0, seed=seed)
    stride = int(network.stride.max())
    if size % stride or size < 2 * stride:
        raise CgdaError(f"detector.size is {size}. For {model}, make it a multiple of {stride}, from {2 * stride} up.")
    return network


def _train(
    network: Any,
    batches_at: Callable[[list[int]], Iterable[Batch]],
    steps: int,
    lr: float,
    checkpoint: Path,
    on_loss: Callable[[int, dict[str, float]], None],
) -> None:
    for module in network.train().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.1  # at ultralytics' 0.03, the statistics lag far behind a short run
    criterion = build_loss(network)
    parameters = getattr(network, "parameter_groups", network.parameters)()
    optimiser = torch.optim.AdamW(parameters, lr, weight_decay=5e-4, fused=True)
    done, curve = _resume(checkpoint, network, optimiser)
    for step, losses in curve.items():
        on_loss(step, losses)
    saved_at = time.monotonic()
    left = list(range(done + 1, steps + 1))
    for step, (images, targets) in zip(progress(left, "Fitting the detector"), batches_at(left), strict=True):
        loss, parts = criterion(_forward(network, images), targets)
        if not loss.isfinite().all():
            raise CgdaError(f"The detector's loss is not finite at step {step}. Lower detector.lr from {lr}.")
        optimiser.zero_grad()
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        for group in optimiser.param_groups:
            group["lr"] = lr * _schedule(step, steps) * group.get("lr_factor", 1)
        optimiser.step()
        if (steps - step) % max(1, steps // REPORTS) == 0:
            curve[step] = {name: float(part) for name, part in parts.items()}
            on_loss(step, curve[step])
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            with replacing(checkpoint) as unfinished, unfinished.open("wb") as file:
                torch.save((network.state_dict(), optimiser.state_dict(), step, curve), file)
            saved_at = time.monotonic()


def _forward(network: Any, images: np.ndarray) -> dict[str, Any]:
    device = next(network.parameters()).device
    with mixed_precision(device):
        output = network(as_input(images, device))
    output = output.get("one2many", output)  # YOLOv10 and 26 add a head that needs no NMS, which we don't use
    # The loss computes pixel positions in the outputs' type, and bf16 cannot count past 256.
    feats = [level.detach().float() for level in output["feats"]]
    return {"boxes": output["boxes"].float(), "scores": output["scores"].float(), "feats": feats}


def _schedule(step: int, steps: int) -> float:
    """A linear warm-up over a tenth of the run, at most 100 steps, times a cosine from 1 to 0.01."""
    warm_up = min(1, step / min(100, steps / 10))
    return warm_up * (0.01 + 0.99 * (1 + math.cos(math.pi * (step - 1) / steps)) / 2)


def _resume(checkpoint: Path, network: Any, optimiser: torch.optim.Optimizer) -> tuple[int, dict[int, dict]]:
    """Load the checkpoint, if there is one, and return the steps done and their losses."""
    if not checkpoint.exists():
        return 0, {}
    weights, moments, done, curve = torch.load(checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    return done, curve
