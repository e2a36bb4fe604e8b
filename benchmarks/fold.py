"""Time one fold from frames to report through `cgda run`, stage by stage; then a no-op run.

A stage's CPU seconds and memory are those of the process that runs the stages. Its seconds also hold DVC's share.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import measuring
import psutil
import scenes

from cgda.config.profiles import FEW_LABELS, NAMED_RANGE
from cgda.pipeline.dvc.code import functions_in
from cgda.workspace.create import create

STAGES = functions_in("cgda.pipeline.stages")
SIMULATED = {"data.classes": {}, "data.exclude": [], "data.ranges": {}, "data.range_pattern": NAMED_RANGE}
# Leaves the work that grows with the data, and little else.
LITTLE_TRAINING = {"generator.width": 4, "generator.pretrain_steps": 10, "generator.finetune_steps": 10}
LITTLE_TRAINING |= {"train.backbone": "small", "train.steps": 20, "train.batch": 16, "hard.gamma": 0.9}
LITTLE_TRAINING |= {"recommended.backbone": "small", "recommended.weights": None, "recommended.size": 32}
LITTLE_TRAINING |= {"recommended.steps": 20, "recommended.views": 1}
# No server and no cluster, and the commands of this Python.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "RAY_ADDRESS"))}
ENVIRONMENT["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def make_workspace(folder, options):
    changes = {name: count * options.scale for name, count in FEW_LABELS.items()} | {"device": options.device}
    changes |= {"synthetic.k": 15_000 * options.scale}
    if options.weights:
        changes["recommended.weights"] = options.weights
    if not options.data:
        boxes = scenes.write_frames(folder, scenes.FRAMES * options.scale)
        changes |= SIMULATED
    if options.little_training:
        training = boxes[boxes.image.str.contains("/r[126]_")]
        scenes.detections(training, scenes.CROPS * options.scale).to_csv(folder / "found.csv", index=False)
        changes |= LITTLE_TRAINING | {"detector.detections": str(folder / "found.csv")}
    create(folder / "workspace", "hit-uav", options.data or folder / "frames", changes)
    return folder / "workspace"


def _is_worker(process, workspace):
    return "cgda.pipeline.dvc.worker" in (process.info["cmdline"] or ()) and process.info["cwd"] == str(workspace)


def run_fold(workspace):
    rows, spent, start = [], {"cpu": 0.0}, time.perf_counter()
    command = ["cgda", "run", "--fold", "med"]
    run = subprocess.Popen(
        command, cwd=workspace, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )

    def sample():
        with suppress(StopIteration, OSError, psutil.Error):  # before the worker starts, and after it ends
            worker = next(
                process for process in psutil.process_iter(["cmdline", "cwd"]) if _is_worker(process, workspace)
            )
            spent["cpu"] = sum(worker.cpu_times()[:2])
            rows[-1]["peak_gb"] = max(rows[-1]["peak_gb"], measuring.own_gigabytes(worker))

    def turn_to(name):
        """A row holds the clocks at its start, until the next one begins."""
        now = time.perf_counter()
        if rows:
            sample()
            rows[-1] |= {"seconds": now - rows[-1]["seconds"], "cpu_seconds": spent["cpu"] - rows[-1]["cpu_seconds"]}
        rows.append({"what": name, "seconds": now, "cpu_seconds": spent["cpu"], "peak_gb": 0.0})

    def watch():
        while run.poll() is None:
            sample()
            time.sleep(0.1)

    turn_to("start")
    threading.Thread(target=watch, daemon=True).start()
    output = []
    for line in run.stdout:
        output.append(line)
        if (name := re.sub(r"(@med)?\n", "", line)) in STAGES:
            turn_to("report and publish" if name == "report" else name)
    if run.wait():
        sys.exit("".join(output))
    turn_to("end")
    whole = {"seconds": time.perf_counter() - start, "cpu_seconds": spent["cpu"]}
    return [*rows[:-1], {"what": "frames to report", **whole, "peak_gb": max(row["peak_gb"] for row in rows)}]


def command_row(workspace, *command):
    def seconds():
        start = time.perf_counter()
        subprocess.run(command, cwd=workspace, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return {"what": " ".join(command), "seconds": statistics.median(seconds() for _ in range(3))}


def main():
    parser = measuring.parser(__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, help="HIT-UAV's normal_xml folder; by default, simulated frames")
    source.add_argument("--little-training", action="store_true", help="ready detections, tiny networks, few steps")
    parser.add_argument("--scale", type=int, default=1, help="times the simulated frames, labels, crops and K")
    parser.add_argument("--weights", help="a file for recommended.weights, which is otherwise downloaded")
    parser.add_argument("--commands", action="store_true", help="time `cgda --help` and a no-op `dvc repro` too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = make_workspace(Path(folder), options)
        rows = run_fold(workspace)
        if options.commands:
            rows += [command_row(workspace, "cgda", "--help"), command_row(workspace, "dvc", "repro", "report@med")]
    measuring.show([row | {"scale": options.scale} for row in rows], options.json)


if __name__ == "__main__":
    main()
