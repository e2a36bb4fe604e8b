"""Kill a shortened demo at random moments, run it again, and compare its metrics with an uninterrupted run's."""

import argparse
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from cgda.config.profiles import RANGE_FOLDS
from cgda.storage import digest, read_json
from cgda.workspace.create import create

SHORT = {
    "folds": {"med": RANGE_FOLDS["med"]},
    "source.frames_per_range": 12,
    "detector.steps": 40,
    "detector.floor": 0.002,
    "train.steps": 30,
    "generator.pretrain_steps": 20,
    "generator.finetune_steps": 10,
    "synthetic.k": 200,
    "sweeps.k": [],
    "sweeps.gamma": [],
    "recommended.steps": 40,
}


def start(workspace, **options):
    command = [sys.executable, "-m", "cgda", "run", workspace, "--fold", "med"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True, **options)


def finish(workspace):
    """A hash of the metrics and the number of MLflow runs, after a run that must succeed and leave none unfinished."""
    run = start(workspace, stderr=subprocess.PIPE, text=True)
    said = run.communicate()[1]
    if run.returncode or "MLflow is not" in said:
        return said
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        statuses = database.execute("select status, count(*) from runs group by status").fetchall()
    return digest(read_json(workspace / "reports/med/metrics.json")), statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, failures = random.Random(options.seed), 0
    with tempfile.TemporaryDirectory() as folder:
        workspaces = [Path(folder, str(number)) for number in range(options.kills + 1)]
        for workspace in workspaces:
            create(workspace, "demo", None, SHORT)
        began = time.monotonic()
        expected = finish(workspaces[0])
        seconds = time.monotonic() - began
        if isinstance(expected, str):
            sys.exit(expected)
        print(f"uninterrupted: {seconds:.0f} s", flush=True)
        for workspace in workspaces[1:]:
            moment, whole_group = rng.uniform(0, 0.9 * seconds), rng.random() < 0.5
            run = start(workspace, stderr=subprocess.DEVNULL)
            time.sleep(moment)
            if run.poll() is None:
                (os.killpg if whole_group else os.kill)(run.pid, signal.SIGKILL)
                run.wait()
                found = finish(workspace)
                verdict = "same" if found == expected else f"DIFFERENT: {found}, not {expected}"
            else:
                verdict = "it had finished already"
            failures += verdict != "same"
            print(f"{moment:5.1f} s, {'every process' if whole_group else 'the command alone'}: {verdict}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
