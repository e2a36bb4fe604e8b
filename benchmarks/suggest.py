"""Do the frames from `cgda suggest` help more than as many random ones?

For each fold of a finished workspace, a copy gets either set labelled from the dataset's hidden annotations, and is
trained again. Prints the delivered model's test scores.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from cgda.config import params
from cgda.pipeline.frames import Frames
from cgda.storage import read_json, write_json
from cgda.workspace.suggest import suggest


def true_labels(dataset, images):
    """A COCO document with the dataset's own boxes for these images."""
    boxes, classes = dataset.boxes[dataset.boxes.image.isin(images)], sorted(set(dataset.boxes.label))
    return {
        "images": [{"id": number, "file_name": image} for number, image in enumerate(images)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        "annotations": [
            {
                "id": number,
                "image_id": images.index(box.image),
                "category_id": classes.index(box.label),
                "bbox": [box.xmin, box.ymin, box.xmax - box.xmin, box.ymax - box.ymin],
            }
            for number, box in enumerate(boxes.itertuples())
        ],
    }


def retrained(workspace, fold, labels):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(workspace, Path(folder) / "copy")
        write_json(copy / "labels.json", labels)
        params.update(copy / "params.yaml", {"data.corrections": ["labels.json"]})
        subprocess.run(["dvc", "repro", "--quiet", f"evaluate@{fold}"], cwd=copy, check=True)
        details = read_json(copy / "reports" / fold / "details.json")
        return {"delivered": details["delivered"], **details["delivered_model"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--count", type=int, default=24)
    options = parser.parse_args()
    work, config = options.workspace / "work", params.load(options.workspace / "params.yaml")
    for fold in config.folds:
        with tempfile.TemporaryDirectory() as folder:
            suggest(options.workspace, options.count, Path(folder) / "next.json", fold)
            suggested = [image["file_name"] for image in read_json(Path(folder) / "next.json")["images"]]
        unlabelled = pd.read_parquet(work / "partition" / fold / "unlabelled" / "frames.parquet").image
        random = unlabelled.sample(options.count, random_state=config.split.seed).tolist()
        for choice, images in (("suggested", suggested), ("random", random)):
            labels = true_labels(Frames.load(work / "dataset"), images)
            facts = {"fold": fold, "frames": choice, "boxes": len(labels["annotations"])}
            print(json.dumps(facts | retrained(options.workspace, fold, labels)), flush=True)


if __name__ == "__main__":
    main()
