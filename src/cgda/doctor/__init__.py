"""`cgda doctor`: what is installed, and whether it works. Its output is meant for a bug report."""

import json
import os
import platform
import shutil
import subprocess
import traceback
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from cgda.errors import CgdaError, brief
from cgda.training import driver
from cgda.training.devices import NO_GPU, gpu_fault, has_bf16, resolve_device

LIBRARIES = ("cgda", "torch", "torchvision", "timm", "ultralytics-opencv-headless", "numpy", "dvc", "mlflow")


def examine(device_name: str, as_json: bool) -> bool:
    """Print the facts, then each check as it ends. Returns whether all passed."""
    device, choice = _choose(device_name)
    facts = {"device": device.type, "system": platform.platform(), "versions": _versions(), "gpu": _gpu(device)}
    if not as_json:
        for name, fact in facts.items():
            parts = [f"{key} {value}" for key, value in fact.items()] if isinstance(fact, dict) else [fact or "none"]
            print(f"{name:9}{', '.join(map(str, parts))}")
    checks = []
    for check in _checks(device, choice):
        checks.append(check)
        if not as_json:
            print(f"{'ok' if check['ok'] else 'FAILED':9}{check['name']}: {check['detail']}", flush=True)
    if as_json:
        print(json.dumps(facts | {"checks": checks}, indent=1, ensure_ascii=False))
    return all(check["ok"] for check in checks)


def _choose(name: str) -> tuple[torch.device, tuple[bool, str]]:
    """The device to check, and the finding on choosing it. A card that cannot be used is a failure."""
    try:
        device = resolve_device(name)
    except CgdaError as error:
        return torch.device("cpu"), (False, str(error))
    if device.type == "cuda":
        return device, (True, "a kernel runs on the GPU")
    fault = gpu_fault(torch.device("cuda")) if name == "auto" else NO_GPU
    return device, (True, "the CPU") if fault in (NO_GPU, None) else (False, str(fault))


def _checks(device: torch.device, choice: tuple[bool, str]) -> Iterator[dict[str, Any]]:
    from cgda.doctor.checks import checks_for

    for name, check in ({"system": _system, "device": lambda: choice} | checks_for(device)).items():
        ok, detail = _finding(check)
        yield {"name": name, "ok": bool(ok), "detail": detail}


def _finding(check: Callable[[], tuple[bool, str]]) -> tuple[bool, str]:
    try:
        return check()
    except Exception as error:  # the other checks still run
        place = traceback.extract_tb(error.__traceback__)[-1]
        return False, f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {brief(error)}"


def _system() -> tuple[bool, str]:
    if os.name == "posix":
        return True, f"{os.cpu_count()} cores, of which torch uses {torch.get_num_threads()}"
    return False, "The pipeline needs a POSIX system. On Windows, install cgda in WSL 2."


def _versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    versions = {name: library.version if library else "missing" for name, library in found.items()}
    return {"python": platform.python_version()} | versions | {"torch": str(torch.__version__)}


def _gpu(device: torch.device) -> dict[str, Any] | None:
    """What the driver says is there, which matters most when torch cannot use it."""
    facts: dict[str, Any] = {}
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        facts |= {"name": card.name, "GiB": round(card.total_memory / 2**30, 1), "bf16": has_bf16(device)}
        facts["capability"] = f"{card.major}.{card.minor}"
    if offered := driver.cuda_version():
        facts |= {"driver's CUDA": offered, "torch's CUDA": torch.version.cuda}
    if shutil.which("nvidia-smi"):
        command = ["nvidia-smi", "--query-gpu=name,driver_version,memory.used", "--format=csv,noheader"]
        facts["nvidia-smi"] = "; ".join(subprocess.run(command, capture_output=True, text=True).stdout.splitlines())
    return facts or None
