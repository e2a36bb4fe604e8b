"""Killing DVC leaves its stage running, which could overwrite the next run's outputs."""

import os
import threading
import time

import psutil


def exit_with_dvc() -> None:
    """End this process as soon as the DVC process that started it is gone."""
    owner = psutil.Process().parent() if "DVC_STAGE" in os.environ else None
    if owner and owner.name().endswith(("sh", "cmd.exe")):
        owner = owner.parent()
    if owner:
        threading.Thread(target=_watch, args=(owner,), daemon=True).start()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _watch(owner: psutil.Process) -> None:
    while is_alive(owner):
        time.sleep(0.2)
    os._exit(1)
