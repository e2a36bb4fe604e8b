"""From whole frames to named boxes, with 20 labelled frames: cgda beside ultralytics' own trainer.

    python benchmarks/detection.py DATASET --out FOLDER --draws 1 2 3 --runs cgda cgda-2 plain peer peer-as-cgda-2

DATASET has a split of its own. The labelled frames are drawn from its training split, whose other frames are
unlabelled, and all its other splits are the test. Both sides are scored by pycocotools. Times are on the clock, from
the start of the command until the model is stored.

    cgda              default settings; cgda-N adds --minutes N
    plain             after cgda: its classifier behind the papers' detector, from scratch and with no clutter refused
    peer, scratch     see ultralytics_peer.py
    peer-as-RUN       the peer, given as long as that earlier run took
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cgda
from cgda.data.dataset import CORNERS
from cgda.data.readers import read_dataset
from cgda.detection.screen import FLOOR
from cgda.evaluation.detection import _match
from cgda.inference.model import Model
from cgda.training.classifier import Classifier

LABELLED = 20
RECALLS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def draw(dataset, number, folder):
    """Write the labelled frames as YOLO files, the rest as unlabelled, and roles for cgda. Return the test boxes."""
    frames, classes = dataset.frames, sorted(set(dataset.boxes.label))
    boxes = dataset.boxes.assign(label=dataset.boxes.label.map(classes.index))
    training = frames[frames.split == "train"]
    labelled = training[training.image.isin(boxes.image)].sample(LABELLED, random_state=number).image
    test = frames.image[frames.split != "train"]
    for part, names in (("train", labelled), ("test", test), ("unlabelled", training.image.drop(labelled.index))):
        for frame in frames[frames.image.isin(names)].itertuples():
            image = folder / ("" if part == "unlabelled" else "data") / part / "images" / Path(frame.image).name
            image.parent.mkdir(parents=True, exist_ok=True)
            if not image.exists():
                shutil.copyfile(dataset.root / frame.image, image)
            if part != "unlabelled":
                own = boxes[boxes.image == frame.image]
                low, high = np.split(own[CORNERS].to_numpy() / ([frame.width, frame.height] * 2), 2, 1)
                (labels := image.parent.with_name("labels")).mkdir(exist_ok=True)
                rows = np.column_stack([own.label, (low + high) / 2, high - low])
                np.savetxt(labels / f"{image.stem}.txt", rows, ["%d", *["%.6f"] * 4])
    settings = {"train": "train/images", "test": "test/images", "names": classes}
    (folder / "data/data.yaml").write_text(json.dumps(settings))
    truth = boxes[boxes.image.isin(test)]
    return truth.assign(image=[Path(name).name for name in truth.image]), classes


def run_cgda(folder, name, options, frames):
    """Timed until its model has a detector. The papers' arms, which follow, are not waited for."""
    workspace, began, command = folder / name, time.monotonic(), [sys.executable, "-m", "cgda"]
    settings = [f"--set=data.unlabelled={folder / 'unlabelled'}", *options]
    subprocess.run([*command, "init", workspace, "--data", folder / "data", *settings], check=True)
    subprocess.run([sys.executable, "-m", "dvc", "repro", "-q", "recommended@main"], cwd=workspace, check=True)
    seconds, model = time.monotonic() - began, cgda.load(workspace / "models/main")
    return detections(model, frames, 0), seconds, model.threshold


def run_plain(workspace, frames):
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "dvc", "repro", "-q", "detector@main"], cwd=workspace, check=True)
    seconds = time.monotonic() - began
    model = Model(Classifier.load(workspace / "models/main"), workspace / "work/detector/main/model")
    return detections(model, frames, FLOOR), seconds, model.threshold


def detections(model, frames, floor):
    found = model.detect(frames, confidence=floor)
    found = found.assign(image=[frames[at].name for at in found.image], score=found.detector_confidence)
    return found.assign(label=found["class"].map(model.classes_.tolist().index))


def run_peer(folder, name, options):
    began, script = time.monotonic(), Path(__file__).with_name("ultralytics_peer.py")
    subprocess.run([sys.executable, script, folder, name, *options], check=True, stdout=subprocess.DEVNULL)
    seconds = (folder / name / "weights/last.pt").stat().st_mtime - time.time() + time.monotonic() - began
    return pd.read_csv(folder / name / "found.csv"), seconds, 0.25


def scores(truth, found, classes, threshold):
    """mAP50, the counts at the default threshold, and the false alarms by the time each recall is reached."""
    found = found.sort_values("score", ascending=False)
    _, right, precisions = _match(truth, found, len(classes))
    kept, recalls = found.score.to_numpy() >= threshold, right.cumsum() / len(truth)
    alarms = {f"alarms@{at}": int((~right[recalls < at]).sum()) for at in RECALLS if (recalls >= at).any()}
    counts = {"recall": right[kept].sum() / len(truth), "false_alarms": int((~right[kept]).sum())}
    return {"map50": precisions[precisions >= 0].mean(), "threshold": threshold, **counts, **alarms}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--draws", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--runs", nargs="+", default=["cgda", "plain", "peer"])
    options = parser.parse_args()
    dataset, file = read_dataset(options.dataset), options.out / "results.jsonl"
    rows = list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
    for number in options.draws:
        folder = options.out.absolute() / f"draw{number}"
        truth, classes = draw(dataset, number, folder)
        frames = sorted(folder.glob("data/test/images/*"))
        for name in options.runs:
            done = {row["run"]: row for row in rows if row["draw"] == number}
            if name in done:
                continue
            if name.startswith("cgda"):
                minutes = ["--minutes", name.removeprefix("cgda-")] if name != "cgda" else []
                found, seconds, threshold = run_cgda(folder, name, minutes, frames)
            elif name == "plain":
                found, seconds, threshold = run_plain(folder / "cgda", frames)
            else:
                limit = ["--seconds", str(done[other]["seconds"])] if (other := name.partition("-as-")[2]) else []
                found, seconds, threshold = run_peer(folder, name, [*limit, *["--scratch"] * (name == "scratch")])
            rows.append({"draw": number, "run": name, "seconds": seconds} | scores(truth, found, classes, threshold))
            with file.open("a") as out:
                print(json.dumps(rows[-1]), file=out)
    print(pd.DataFrame(rows).drop(columns="draw").groupby("run").agg(np.average).round(3).to_string())


if __name__ == "__main__":
    main()
