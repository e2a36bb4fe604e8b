"""One process runs all the stages of a `dvc repro`, so that torch, MLflow and the GPU start once and not per stage.

Each of DVC's commands writes a line into a named pipe, and reads the reply from another. The worker ends when DVC
does, so a killed run leaves no stage behind to overwrite the next run's outputs.
"""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from cgda.errors import CgdaError, explain
from cgda.memory import keep_freed_memory
from cgda.pipeline.processes import is_alive
from cgda.storage import digest

KILLED = "The stage's process was killed, or crashed. The same command carries on from here."
OUT_OF_MEMORY = (
    "The system killed the stage for lack of memory. "
    "Lower its batch or size (train.batch, recommended.batch, detector.batch), then run the same command again."
)


def run_for_dvc(name: str, fold: str) -> None:
    owner = psutil.Process().parent() if "DVC_STAGE" in os.environ else None
    if owner and owner.name().endswith("sh"):
        owner = owner.parent()
    if owner and name != "plan":  # which runs every time, and imports nothing heavy
        return delegate(name, fold, owner)
    from cgda.pipeline.dvc.running import run_stage

    if owner:
        _end_with(owner)
        shutil.rmtree(_pipes(owner), ignore_errors=True)  # a lingering worker may have other code than this run
    return run_stage(name, fold)


def delegate(name: str, fold: str, owner: psutil.Process) -> None:
    """Have the worker of the process `owner` run a stage, starting that worker if there is none."""
    pipes, kills, reply = _pipes(owner), _out_of_memory_kills(), ""
    if not (pipes.exists() and pipes.stat().st_uid == os.getuid()):
        _start(pipes, owner)
    try:
        # Opened without blocking, a pipe whose worker is gone fails or ends at once.
        with open(os.open(pipes / "replies", os.O_RDONLY | os.O_NONBLOCK)) as replies:  # noqa: PTH123
            with open(os.open(pipes / "requests", os.O_WRONLY | os.O_NONBLOCK), "w") as requests:  # noqa: PTH123
                print(json.dumps([name, fold]), file=requests)
            os.set_blocking(replies.fileno(), True)
            reply = replies.readline()
    except OSError as error:
        if error.errno not in (errno.ENXIO, errno.EPIPE):
            raise
    if not reply:
        shutil.rmtree(pipes, ignore_errors=True)
        raise CgdaError(OUT_OF_MEMORY if _out_of_memory_kills() > kills else KILLED)
    if failure := json.loads(reply):
        raise CgdaError(failure)


def serve(owner: psutil.Process, requests: int, replies: int) -> None:
    from cgda.pipeline.dvc.running import run_stage

    _end_with(owner, requests)
    with os.fdopen(requests) as lines, os.fdopen(replies, "w") as answers:
        for line in lines:
            failure = None
            try:
                run_stage(*json.loads(line))
            except Exception as error:
                failure = explain(error) or f"This is a fault in cgda.\n{traceback.format_exc()}"
            print(json.dumps(failure), file=answers, flush=True)


def _start(pipes: Path, owner: psutil.Process) -> None:
    pipes.mkdir(0o700)
    ends = []
    for name in ("requests", "replies"):
        os.mkfifo(pipes / name)
        ends.append(os.open(pipes / name, os.O_RDWR))
    command = [sys.executable, "-P", "-m", __name__, *map(str, (owner.pid, *ends))]
    subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=ends)
    for end in ends:
        os.close(end)


def _end_with(owner: psutil.Process, pipe: int | None = None) -> None:
    """End this process when the owner does, or when its pipe is deleted."""
    pipes = _pipes(owner)

    def watch() -> None:
        while is_alive(owner.pid):
            if pipe is not None and not os.fstat(pipe).st_nlink:
                os._exit(1)
            time.sleep(0.1)
        shutil.rmtree(pipes, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _pipes(owner: psutil.Process) -> Path:
    """Not in the workspace, whose file system may have no named pipes."""
    return Path(tempfile.gettempdir(), f"cgda-{digest([owner.pid, round(owner.create_time()), str(Path.cwd())])}")


def _out_of_memory_kills() -> int:
    """How many processes Linux has killed for memory since it started; 0 elsewhere."""
    with suppress(OSError):
        return sum(map(int, re.findall(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)))
    return 0


if __name__ == "__main__":
    keep_freed_memory()
    try:
        serve(psutil.Process(int(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))
    except (KeyboardInterrupt, psutil.NoSuchProcess):
        os._exit(130)
