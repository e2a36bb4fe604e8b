"""`cgda suggest`: a fold's most useful unlabelled frames, as a COCO file to correct."""

from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from cgda.config import params
from cgda.config.schema import Config
from cgda.data.dataset import CORNERS
from cgda.data.names import ImageIndex
from cgda.data.pools import UNLABELLED, Pool
from cgda.errors import CgdaError
from cgda.inference import probability_columns
from cgda.inference.frames import Frame
from cgda.inference.model import Model, load
from cgda.inference.outputs import check_output, is_inside, refuse_overwriting
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import EXTRA, MODELS, PARAMS, WORK, user_path
from cgda.pipeline.stages.crops import whole_frames
from cgda.progress import progress
from cgda.recipe.crops import distinct_objects
from cgda.recipe.features import features_file, frozen_encoders
from cgda.recipe.frozen import FEWEST_UNLABELLED, MOST_IN_GRAPH, Frozen
from cgda.storage import write_json
from cgda.training.encoders import Encoder

SIGNATURE = "Predictions of cgda suggest"


def suggest(workspace: Path, count: int, out: Path, fold: str | None = None, confidence: float | None = None) -> str:
    """Write the file, and return a summary."""
    config, file = params.load(workspace / PARAMS), out.absolute()
    with chdir(workspace):
        fold = _finished_fold(config, fold)
        frames, model = Frames.load(WORK / "partition" / fold / "unlabelled"), load(MODELS / fold, config.device)
        if frames.table.empty:
            raise CgdaError(f"The fold {fold} has no unlabelled frames. Name a folder of them in data.unlabelled.")
        root = frames.path("", config)
        _check_output(file, root, config)
        names, best = frames.table.image.tolist(), _ranked(frames, fold, config, count)
        at_random = np.random.default_rng(config.split.seed).permutation(len(names)).tolist()
        ranked = list(dict.fromkeys([*best, *at_random]))[:count]

        shown = _predicted(model, replace(frames, table=frames.table.loc[ranked]), fold, config, confidence)
        index = ImageIndex(Frames.load(WORK / "dataset").table.image)
        chosen = frames.table.loc[ranked].assign(file=[_file_name(names[frame], index) for frame in ranked])
        document = _coco(chosen, shown, model.spec.classes)
        write_json(file, document)
        homes = {
            str(frames.path(EXTRA, config).resolve() if n.startswith(EXTRA) else root.resolve()) for n in chosen.image
        }
    how = (
        "ranked by what their labels would teach"
        if best
        else "drawn at random, since ranking needs whole images with frozen features"
    )
    return (
        f"Wrote {len(ranked)} of the {len(names)} unlabelled frames of {fold} to {out}, {how}, with "
        f"{len(document['annotations'])} predicted boxes. The images are in {' and '.join(sorted(homes))}.\n"
        "Correct every frame, export as COCO, and add that file to data.corrections."
    )


def _finished_fold(config: Config, fold: str | None) -> str:
    finished = [name for name in config.folds if (MODELS / name).is_dir()]
    if not finished:
        raise CgdaError("This workspace has no model yet. Run `cgda run` first.")
    if fold in finished or (fold is None and len(finished) == 1):
        return fold or finished[0]
    raise CgdaError(f"Give --fold one of the folds that have been run: {', '.join(finished)}.")


def _check_output(file: Path, root: Path, config: Config) -> None:
    if file.suffix.lower() != ".json":
        raise CgdaError(f"--out {file}: name a .json file.")
    in_own_workspace = is_inside(file, Path()) and is_inside(Path(), root)  # which the readers skip
    if is_inside(file, root) and not in_own_workspace:
        raise CgdaError(f"--out {file} is inside the dataset, where it would be read as labels. Choose another place.")
    check_output(file, "--out", SIGNATURE.encode())
    refuse_overwriting([file], map(user_path, config.data.corrections), "--out")


def _ranked(frames: Frames, fold: str, config: Config, count: int) -> list[int]:
    """Ranking has been shown to help only on whole images' frozen features. Without those it ranks nothing."""
    stored = WORK / "features" / fold
    if not frames.whole_images or not any(stored.glob("*.npy")):
        return []
    encoders = frozen_encoders(config.recommended, torch.device("cpu"))
    if not encoders or not all((stored / features_file(encoder)).exists() for encoder in encoders):
        raise CgdaError("params.yaml has changed since the features were computed. Run `cgda run` first.")
    pool = Pool.open(WORK / "recommended_crops" / fold / "training")
    labelled, unlabelled = pool[pool.labels != UNLABELLED], pool[pool.index.image.isin(frames.table.image).to_numpy()]
    unlabelled = unlabelled.sample(MOST_IN_GRAPH)
    if len(unlabelled) < FEWEST_UNLABELLED:
        return []

    def read(encoder: Encoder, crops: Pool) -> np.ndarray:
        return np.load(stored / features_file(encoder), mmap_mode="r")[crops.index.row]

    rows = Frozen(encoders, read, labelled, config.recommended, 0).worth_labelling(unlabelled, count)
    return pd.Index(frames.table.image).get_indexer(unlabelled.index.image[rows]).tolist()


def _predicted(model: Model, frames: Frames, fold: str, config: Config, confidence: float | None) -> pd.DataFrame:
    """What to draw in these frames, with `label` and `score`. Without a detector, the boxes are the ready ones."""
    names = frames.table.image
    if model.screen:
        answers = model.search(map(Frame, names, frames.read(names, config)), confidence)
    elif frames.whole_images:
        answers = model.classify(_read(frames, whole_frames(frames.table), config))
    elif not (file := WORK / "detections" / fold / "detections.parquet").exists():
        raise CgdaError(f"The fold {fold} has no detections yet. Let `cgda run` finish first.")
    else:
        found = pd.read_parquet(file)
        found = found[
            found.image.isin(names) & (found.confidence >= (model.threshold if confidence is None else confidence))
        ]
        answers = model.classify(_read(frames, distinct_objects(found), config))
    table = model.table(answers)
    chances = table[probability_columns(model.spec.classes)].to_numpy()
    return table.assign(label=chances.argmax(1), score=table.detector_confidence if model.screen else chances.max(1))


def _read(frames: Frames, crops: pd.DataFrame, config: Config) -> Iterator[Frame]:
    rows, corners = crops.groupby("image", sort=False).indices, crops[CORNERS].to_numpy(np.float32)
    names = crops.image.unique().tolist()
    for name, pixels in zip(names, progress(frames.read(names, config), "Scoring", len(names)), strict=True):
        yield Frame(name, pixels, corners[rows[name]])


def _file_name(image: str, index: ImageIndex) -> str:
    """The path that a labelling tool knows, unless that would lead back to another image."""
    plain = image.removeprefix(EXTRA)
    return plain if index.find(plain) == [image] else image


def _coco(chosen: pd.DataFrame, boxes: pd.DataFrame, classes: tuple[str, ...]) -> dict[str, Any]:
    """Ids count from 1, as CVAT needs, and an image's id is its rank."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for rank, frame in enumerate(chosen.itertuples(), 1):
        images.append({"id": rank, "file_name": frame.file, "width": frame.width, "height": frame.height})
        for box in boxes[boxes.image == frame.image].itertuples():
            bbox = [round(float(value), 2) for value in (box.xmin, box.ymin, box.xmax - box.xmin, box.ymax - box.ymin)]
            ids = {"id": len(annotations) + 1, "image_id": rank, "category_id": box.label + 1}
            shape = {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}
            annotations.append(ids | shape | {"score": round(box.score, 4)})
    return {
        "info": {"description": f"{SIGNATURE}, to be corrected"},
        "licenses": [],
        "categories": [{"id": label, "name": name, "supercategory": ""} for label, name in enumerate(classes, 1)],
        "images": images,
        "annotations": annotations,
    }
