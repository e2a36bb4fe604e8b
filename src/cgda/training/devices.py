"""Choosing the device and its precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cgda.config.schema import DEVICE
from cgda.errors import CgdaError, is_out_of_memory


class OutOfMemoryError(CgdaError):
    """What was asked for does not fit on the device."""


def resolve_device(name: str) -> torch.device:
    if not re.fullmatch(DEVICE, name):
        raise CgdaError(f"{name!r} is not a device. Use auto, cpu or cuda.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise CgdaError(f"device is {name}, but torch sees no such GPU. Set device to auto or cpu.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    # Autocast's weight cache would outlive a captured CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device), cache_enabled=False)


def resident_bytes(device: torch.device) -> int:
    """How much of one pool may stay on the device."""
    return torch.cuda.get_device_properties(device).total_memory // 32 if device.type == "cuda" else 2**29


@contextmanager
def out_of_memory_as(remedy: str) -> Iterator[None]:
    """Turn a failed allocation into a message that names what to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise OutOfMemoryError(f"Out of memory. Lower {remedy}, then run the same command again.") from None
        raise
