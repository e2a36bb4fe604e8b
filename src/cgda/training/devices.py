"""Choosing the device and its precision. Whatever is set here for the whole process is put back."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from cgda.config.schema import DEVICE
from cgda.errors import CgdaError, brief, is_out_of_memory
from cgda.progress import console
from cgda.training import driver

NO_GPU = "Torch sees no such GPU."
INSTALL = "(pytorch.org/get-started/locally)"


class OutOfMemoryError(CgdaError):
    """What was asked for does not fit on the device."""


def resolve_device(name: str) -> torch.device:
    """`auto` is the GPU if a kernel runs on it. Otherwise it is the CPU, with the reason if there is a card."""
    if not re.fullmatch(DEVICE, name):
        raise CgdaError(f"{name!r} is not a device. Use auto, cpu or cuda.")
    device = torch.device("cuda" if name == "auto" else name)
    if device.type == "cpu" or (fault := gpu_fault(device)) is None:
        return device
    if name != "auto":
        raise CgdaError(f"device is {name}, which cannot be used. {fault} Or set device to cpu.")
    if fault != NO_GPU:
        say_once(f"The GPU cannot be used, so this runs on the CPU. {fault}")
    return torch.device("cpu")


def gpu_fault(device: torch.device) -> str | None:
    """Why the GPU cannot compute, and the remedy. Torch counts cards that it cannot run, so this tries it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            maps = torch.ones(2, 2, 2, 2, device=device)
            (torch.conv2d(maps, maps).flatten(1) @ maps[0, 0]).sum().item()  # cuDNN, cuBLAS and torch's own kernels
    except Exception as error:  # a torch without CUDA asserts, and its lazy start has an error class of its own
        return _diagnosis(error, device)
    return None


def _diagnosis(error: Exception, device: torch.device) -> str:
    text, ours, offered = str(error), f"torch {torch.__version__}", driver.cuda_version()
    if offered is None or "No CUDA GPUs" in text or "invalid device ordinal" in text:
        return NO_GPU
    if "not compiled with CUDA" in text:
        return f"The installed {ours} has no CUDA. Install a build that has {INSTALL}."
    if "too old" in text or "driver version is insufficient" in text:
        return (
            f"NVIDIA's driver runs CUDA up to {offered}, and {ours} is built for {torch.version.cuda}. "
            f"Update the driver, or install a torch built for CUDA {offered.partition('.')[0]} {INSTALL}."
        )
    if "no kernel image" in text:
        card = torch.cuda.get_device_properties(device)
        return (
            f"The installed {ours} has no code for the {card.name}, of compute capability {card.major}.{card.minor}. "
            f"Install a build that has {INSTALL}: under 7.5, that is one for CUDA 12.6."
        )
    if "out of memory" in text or "ALLOC_FAILED" in text:
        return "Its memory is full. End the other programs that nvidia-smi lists."
    return f"A first kernel failed ({brief(error)}). Check that nvidia-smi works, then reinstall torch {INSTALL}."


@cache
def say_once(line: str) -> None:
    console.print(f"  {line}", style="yellow")


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).major >= 8
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    # Autocast's weight cache would outlive a captured CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device), cache_enabled=False)


@contextmanager
def full_precision() -> Iterator[None]:
    """Float32 as a CPU and ONNX compute it. By default cuDNN convolves in TF32, which keeps 10 of the 23 bits."""
    backends: Any = torch.backends
    with ExitStack() as restoring:
        # The first covers the next two unless they were set by name. Setting them would pin them for good.
        for kind in (backends.cudnn, backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul):
            if kind.fp32_precision != "ieee":
                restoring.callback(_restore_precision, kind, kind.fp32_precision)
                kind.fp32_precision = "ieee"
        yield


def _restore_precision(kind: Any, before: str) -> None:
    """A setting that followed torch's wider one follows it again."""
    kind.fp32_precision = "none"
    if kind.fp32_precision != before:
        kind.fp32_precision = before


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, which pays at fixed shapes, unless the caller wants repeatable ones."""
    cudnn = torch.backends.cudnn
    before, cudnn.benchmark = cudnn.benchmark, not cudnn.deterministic
    try:
        yield
    finally:
        cudnn.benchmark = before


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
