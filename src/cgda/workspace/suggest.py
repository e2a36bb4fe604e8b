"""`cgda suggest`: a fold's most useful unlabelled frames, as a COCO file to correct."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torchvision.ops import nms

from cgda.config import params
from cgda.config.schema import Config
from cgda.data.dataset import CORNERS
from cgda.data.files import walk
from cgda.data.names import ImageIndex
from cgda.errors import CgdaError
from cgda.inference import DETECTOR_CONFIDENCE
from cgda.inference.frames import Frame, over_frames
from cgda.inference.model import Model, load
from cgda.inference.outputs import is_inside, refuse_overwriting
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import EXTRA, MODELS, PARAMS, WORK, user_path
from cgda.progress import progress
from cgda.selection.suggest import Candidates, rank_frames
from cgda.storage import write_json

SAME_OBJECT_IOU = 0.5
FAINT = 0.1
LABELLED_CROPS = 5000  # enough to show what the labels already cover


def suggest(
    workspace: Path, count: int, out: Path, fold: str | None = None, confidence: float = DETECTOR_CONFIDENCE
) -> str:
    """Write the file, and return a summary."""
    config, file = params.load(workspace / PARAMS), out.absolute()
    with chdir(workspace):
        fold = _finished_fold(config, fold)
        frames, model = Frames.load(WORK / "partition" / fold / "unlabelled"), load(MODELS / fold, config.device)
        if frames.table.empty:
            raise CgdaError(f"The fold {fold} has no unlabelled frames. Name a folder of them in data.unlabelled.")
        root = frames.path("", config)
        _check_output(file, root, config)
        crops = _candidates(frames, fold, confidence)
        seen = Candidates(crops.frame.to_numpy(), crops.confidence.to_numpy(), *_look(model, frames, crops, config))
        names = frames.table.image.tolist()
        ranked = rank_frames(seen, _look(model, frames, _labelled(fold), config)[1], count)
        ranked += frames.table.index.difference(ranked)[: count - len(ranked)].tolist()  # those with no detection

        shown = crops[crops.frame.isin(ranked) & crops.drawn & (crops.confidence >= confidence)]
        rows = [row for _, found in model.classify(_read(frames, shown, config)) for row in found]
        shown = shown.assign(label=[int(row.argmax()) for row in rows], score=[float(row.max()) for row in rows])
        index = ImageIndex(Frames.load(WORK / "dataset").table.image)
        chosen = frames.table.loc[ranked].assign(file=[_file_name(names[frame], index) for frame in ranked])
        document = _coco(chosen, shown, model.spec.classes)
        write_json(file, document)
        homes = {
            str(frames.path(EXTRA, config).resolve() if n.startswith(EXTRA) else root.resolve()) for n in chosen.image
        }
    return (
        f"Wrote {len(ranked)} of the {len(names)} unlabelled frames of {fold} to {out}, with "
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
    refuse_overwriting([file], [*map(user_path, config.data.corrections), *walk(root), *walk(MODELS)], "--out")


def _candidates(frames: Frames, fold: str, confidence: float) -> pd.DataFrame:
    """A row for each detection, in the order of the frames; for each whole image where there are none."""
    table = frames.table.assign(frame=frames.table.index)
    found = table[["image", "frame"]].merge(pd.read_parquet(WORK / "detections" / fold / "detections.parquet"))
    if frames.whole_images or found.empty:
        return table.assign(
            xmin=0, ymin=0, xmax=table.width, ymax=table.height, confidence=1.0, drawn=frames.whole_images
        )
    # Most detections are so faint that they would add under a tenth of an object's worth.
    found = found[found.confidence >= min(confidence, FAINT * found.confidence.max())]
    values = torch.tensor(found[[*CORNERS, "confidence"]].to_numpy(float))
    groups = found.groupby("frame").indices.values()
    kept = [rows[nms(values[rows, :4], values[rows, 4], SAME_OBJECT_IOU).numpy()] for rows in groups]
    return found.iloc[np.concatenate(kept)].assign(drawn=True)


def _labelled(fold: str) -> pd.DataFrame:
    boxes = pd.concat([Frames.load(WORK / "partition" / fold / role).boxes for role in ("labelled", "reference")])
    return boxes.sample(min(len(boxes), LABELLED_CROPS), random_state=0)


def _look(model: Model, frames: Frames, crops: pd.DataFrame, config: Config) -> list[np.ndarray]:
    """The crops' probabilities and features, from one view: ranking does not repay eight."""
    network, description = model.classifier.network, model.classifier.description.model_copy(update={"views": 1})

    def both(batch: Tensor) -> Tensor:
        features = network.features(batch / 255)
        return torch.cat([(network.head(features) / description.temperature).softmax(1), features], 1)

    results = [result for _, result in over_frames(both, _read(frames, crops, config), description, model.device)]
    return np.split(np.concatenate(results), [len(model.classes_)], 1)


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
        "info": {"description": "Predictions of cgda suggest, to be corrected"},
        "licenses": [],
        "categories": [{"id": label, "name": name, "supercategory": ""} for label, name in enumerate(classes, 1)],
        "images": images,
        "annotations": annotations,
    }
