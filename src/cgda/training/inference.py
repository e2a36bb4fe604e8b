"""Running a trained network over crops."""

import sys
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from cgda.data.pools import CropSpec, Pool
from cgda.errors import is_out_of_memory
from cgda.training.devices import full_precision


def view_logits(network: Callable[[Tensor], Tensor], crops: Tensor, views: int = 1) -> Tensor:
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


def over_pool(function: Callable[[Tensor], Tensor], pool: Pool, device: torch.device, views: int = 1) -> np.ndarray:
    """`function` of a non-empty pool's 8-bit crops, a batch at a time."""
    return over_batches(function, map(torch.from_numpy, pool.batches(batch_size(pool.spec, device, views))), device)


@torch.no_grad()
@full_precision()
def over_batches(function: Callable[[Tensor], Tensor], batches: Iterable[Tensor], device: torch.device) -> np.ndarray:
    """`function` of each batch on the device, as a CPU would compute it. Batches that do not fit are halved."""
    results, limit = [], sys.maxsize
    for batch in batches:
        while len(part := batch[:limit]):
            try:
                results.append(function(part.to(device)).cpu().numpy())
                batch = batch[limit:]
            except (MemoryError, RuntimeError) as error:
                if len(part) == 1 or not is_out_of_memory(error):
                    raise
                limit = len(part) // 2
    return np.concatenate(results)


def batch_size(spec: CropSpec, device: torch.device, views: int = 1) -> int:
    """Enough crops to fill a GPU, or as many as stay in a CPU's cache."""
    pixels = 2**20 if device.type == "cuda" else 2**18
    return max(1, pixels // (spec.size**2 * views))


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device
