"""Running a trained network over crops."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from cgda.data.pools import CropSpec, Pool


def view_logits(network: nn.Module, crops: Tensor, views: int = 1) -> Tensor:
    """Logits of 8-bit crops, averaged over the first `views` of the square's eight symmetries."""
    images = crops.float() / 255
    seen = [images]
    if views > 1:
        seen.append(images.flip(3))
    if views > 2:
        seen += [view.flip(2) for view in seen]
        seen += [view.transpose(2, 3) for view in seen]
    return network(torch.cat(seen)).unflatten(0, (views, -1)).mean(0)


def pool_logits(network: nn.Module, pool: Pool, views: int = 1) -> np.ndarray:
    return over_pool(lambda crops: view_logits(network, crops, views), pool, device_of(network), views)


@torch.no_grad()
def over_pool(function: Callable[[Tensor], Tensor], pool: Pool, device: torch.device, views: int = 1) -> np.ndarray:
    """`function` of a non-empty pool's 8-bit crops, a batch at a time."""
    batches = pool.batches(batch_size(pool.spec, device, views))
    return np.concatenate([function(torch.from_numpy(batch).to(device)).cpu().numpy() for batch in batches])


def batch_size(spec: CropSpec, device: torch.device, views: int = 1) -> int:
    """Enough crops to fill a GPU, or as many as stay in a CPU's cache."""
    pixels = 2**20 if device.type == "cuda" else 2**18
    return max(1, pixels // (spec.size**2 * views))


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device
