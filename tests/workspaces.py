"""Tiny workspaces, run through the real command under a guard that refuses and records every connection."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from PIL import Image
from toys import bars

from cgda.config.profiles import RANGE_FOLDS
from cgda.pipeline.dvc.running import run_stage
from cgda.workspace.create import create

TINY = {
    "folds": {"med": RANGE_FOLDS["med"]},
    "split.labelled_frames": 4,
    "detector.steps": 6,
    "detector.size": 64,
    "detector.floor": 0.001,
    "crops.size": 16,
    "train.steps": 10,
    "train.batch": 8,
    "generator.width": 4,
    "generator.batch": 8,
    "generator.pretrain_steps": 4,
    "generator.finetune_steps": 4,
    "synthetic.k": 40,
    "sweeps.k": [],
    "sweeps.gamma": [],
    "recommended.steps": 40,
    "recommended.size": 16,
}
GUARD = """
import os, re, sys, time

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo") or event.startswith("socket.gethostby"):
        with open(os.environ["GUARD_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("refused by the guard")

def pause(event, arguments):
    if event == "open" and re.search(os.environ["PAUSE_AT_FILE"], str(arguments[0])):
        print("paused", file=sys.stderr, flush=True)
        time.sleep(600)

sys.addaudithook(refuse)
if "PAUSE_AT_FILE" in os.environ:
    sys.addaudithook(pause)
"""


def make(folder, data=None, profile="demo", **changes):
    create(folder, profile, data, TINY | {key.replace("__", "."): value for key, value in changes.items()})
    return folder


def class_folders(folder):
    pool = bars(60)
    for number, (image, label) in enumerate(zip(pool.images(), pool.labels, strict=True)):
        (folder / pool.spec.classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(folder / pool.spec.classes[label] / f"{number}.png")
    return folder


def commit(repository):
    for setting in (("user.name", "test"), ("user.email", "test@example.org")):
        command(repository, "git", "config", *setting)
    command(repository, "git", "add", "--all")
    command(repository, "git", "commit", "--message", "Run")


def published(workspace, fold="main"):
    """Run the last stage in this process."""
    with chdir(workspace):
        run_stage("publish", fold)


def guarded(workspace, site="", **variables):
    """An environment in which every Python process is guarded, and the file that the guard writes to."""
    folder = workspace.parent / f"{workspace.name}-guard"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(GUARD + site)
    # Without our own switches, so that the product has to set them.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "DVC", "YOLO", "RAY"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return kept | {
        "PYTHONPATH": str(folder),
        "GUARD_LOG": str(folder / "log"),
        "PATH": path,
    } | variables, folder / "log"


def command(workspace, *arguments, succeeds=True, site="", **variables):
    """Run a command in the workspace, and return all that it printed."""
    environment, log = guarded(workspace, site, **variables)
    done = subprocess.run(
        arguments,
        cwd=workspace,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=900,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    assert variables or not log.exists(), log.read_text()
    return done.stdout


def stages_run(output):
    return {
        line.removesuffix("@med").removesuffix("@main")
        for line in output.splitlines()
        if " " not in line and "@" in line
    }


def metrics(workspace, fold="med"):
    return json.loads((workspace / "reports" / fold / "metrics.json").read_bytes())


def contents(folder, pattern="*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def runs(workspace):
    from mlflow import MlflowClient

    client = MlflowClient(*[f"sqlite:///{workspace / 'mlflow.db'}"] * 2)
    return client, client.search_runs(["0"])
