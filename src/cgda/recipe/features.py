"""Frozen features: what pretrained networks, left as they are, make of each crop."""

import math
import re
from collections.abc import Callable

import numpy as np
import torch

from cgda.config.recipe import Recommended
from cgda.data.pools import Pool
from cgda.progress import progress
from cgda.recipe.limits import frozen_weights
from cgda.storage import digest
from cgda.training.encoders import Encoder, EncoderSpec
from cgda.training.inference import device_of, over_batches
from cgda.training.pretrained import pretrained_encoder
from cgda.training.updates import seeded
from cgda.training.weight_names import timm_name

CPU_BATCH, GPU_BATCH = 16, 128
QUICK_SIDE = 64
LARGEST = float(np.finfo(np.float16).max)
Encode = Callable[[Encoder, Pool], np.ndarray]


def frozen_encoders(settings: Recommended, device: torch.device) -> list[Encoder]:
    return [frozen_encoder(weights, settings.frozen_size).to(device) for weights in frozen_weights(settings)]


def frozen_encoder(weights: str, size: int) -> Encoder:
    """A transformer gets as many patches as a 16-pixel grid has cells, so `size` means the same work for each."""
    backbone = timm_name(weights).partition(".")[0]
    if patch := re.search(r"patch(\d+)", backbone):
        size = size // 16 * min(16, int(patch[1]))
    spec = EncoderSpec(backbone=backbone, size=size, layers=True)
    with seeded(0):  # building draws weights, and must leave the caller's random state alone
        encoder = pretrained_encoder(spec, weights).eval().requires_grad_(False)
    for matrix in (parameter for parameter in encoder.parameters() if parameter.dim() > 1):
        matrix.copy_(matrix.half())  # which halves the stored model
    return encoder


def quick_encoder(settings: Recommended, device: torch.device) -> Encoder | None:
    """The network that the recipe fine-tunes, frozen as it was pretrained. None if the recipe starts from scratch."""
    spec = EncoderSpec(backbone=settings.backbone, size=min(settings.size, QUICK_SIDE), layers=True)
    return pretrained_encoder(spec, settings.weights).eval().to(device) if settings.weights else None


def features_file(encoder: Encoder) -> str:
    """A name for its stored features. Two sets of weights may share an architecture."""
    first = next(encoder.body.parameters()).flatten()[:64].tolist()
    return f"{encoder.spec.backbone}-{digest([encoder.spec.size, first])[:8]}.npy"


def encode(encoder: Encoder, pool: Pool) -> np.ndarray:
    """A row for each crop, in half precision."""
    if not pool:
        return np.empty((0, sum(encoder.widths)), np.float16)
    device = device_of(encoder)
    size = GPU_BATCH if device.type == "cuda" else CPU_BATCH
    batches = progress(map(torch.from_numpy, pool.batches(size)), encoder.spec.backbone, math.ceil(len(pool) / size))
    return over_batches(lambda crops: encoder(crops / 255).clamp(-LARGEST, LARGEST).half(), batches, device)
