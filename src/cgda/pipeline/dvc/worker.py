"""One process runs all the stages of a `dvc repro`, so that torch, MLflow and the GPU start once and not per stage.

Each of DVC's commands leaves a request in a folder and waits for the reply. The worker ends when DVC does, so a
killed run leaves no stage behind to overwrite the next run's outputs.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

import psutil

from cgda.errors import CgdaError, explain
from cgda.memory import keep_freed_memory
from cgda.pipeline.layout import PRIVATE
from cgda.storage import read_json, write_json

POLL_SECONDS = 0.01
KILLED = (
    "The stage was killed, most likely for lack of memory. "
    "Lower its batch or size (train.batch, recommended.batch, detector.batch), then run the same command again."
)


def run_for_dvc(name: str, fold: str) -> None:
    owner = psutil.Process().parent() if "DVC_STAGE" in os.environ else None
    if owner and owner.name().endswith(("sh", "cmd.exe")):
        owner = owner.parent()
    if owner and name != "plan":  # which runs every time, and imports nothing heavy
        return delegate(name, fold, owner)
    from cgda.pipeline.dvc.stage import run_stage

    if owner:
        _end_with(owner)
        shutil.rmtree(_mailbox(owner), ignore_errors=True)  # a lingering worker may have other code than this run
    return run_stage(name, fold)


def delegate(name: str, fold: str, owner: psutil.Process) -> None:
    """Have the worker of the process `owner` run a stage, starting that worker if there is none."""
    mailbox = _mailbox(owner)
    if not (mailbox / "worker.json").exists():
        mailbox.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", __name__, str(owner.pid)]
        started = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        write_json(mailbox / "worker.json", started.pid)
    pid = read_json(mailbox / "worker.json")
    write_json(mailbox / "request.json", [name, fold])
    while not (mailbox / "reply.json").exists():
        if not is_alive(pid):
            shutil.rmtree(mailbox, ignore_errors=True)
            raise CgdaError(KILLED)
        time.sleep(2 * POLL_SECONDS)
    if failure := _take(mailbox / "reply.json"):
        raise CgdaError(failure)


def serve(owner: psutil.Process) -> None:
    from cgda.pipeline.dvc.stage import run_stage

    mailbox = _mailbox(owner)
    _end_with(owner, mailbox)
    while True:
        if not (mailbox / "request.json").exists():
            time.sleep(POLL_SECONDS)
            continue
        failure = None
        try:
            run_stage(*_take(mailbox / "request.json"))
        except Exception as error:
            failure = explain(error) or f"This is a fault in cgda.\n{traceback.format_exc()}"
        write_json(mailbox / "reply.json", failure)


def is_alive(pid: int, started: float | None = None) -> bool:
    """`started` tells the process from a later one that was given its number."""
    try:
        process = psutil.Process(pid)
        return (
            process.status() != psutil.STATUS_ZOMBIE
            and abs(process.create_time() - (started or process.create_time())) < 2
        )
    except psutil.NoSuchProcess:
        return False


def _end_with(owner: psutil.Process, mailbox: Path | None = None) -> None:
    def watch() -> None:
        while is_alive(owner.pid) and (mailbox is None or _is_ours(mailbox)):
            time.sleep(0.1)
        if mailbox and _is_ours(mailbox):
            shutil.rmtree(mailbox, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _is_ours(mailbox: Path) -> bool:
    try:
        return read_json(mailbox / "worker.json") == os.getpid()
    except FileNotFoundError:
        return mailbox.exists()


def _mailbox(owner: psutil.Process) -> Path:
    return PRIVATE / "workers" / f"{owner.pid}-{owner.create_time():.0f}"


def _take(message: Path) -> Any:
    content = read_json(message)
    message.unlink()
    return content


if __name__ == "__main__":
    keep_freed_memory()
    try:
        serve(psutil.Process(int(sys.argv[1])))
    except (KeyboardInterrupt, psutil.NoSuchProcess):
        os._exit(130)
