"""Scores from whole frames. COCO's own evaluator matches the boxes and gives the average precision."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cgda.data.dataset import CORNERS
from cgda.evaluation.intervals import share

IOU = 0.5


class Matching(NamedTuple):
    found: np.ndarray  # of each true box
    right: np.ndarray  # of each detection
    average_precision: np.ndarray  # of each class; negative for one without true boxes


def score_detections(
    truth: pd.DataFrame, detections: pd.DataFrame, classes: Sequence[str]
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores, and every box with its `outcome`: `right`, `missed` or `false_alarm`.

    Both tables have `image`, `unit`, corners and `label`. Detections also have a `score`, and `kept` for those that
    reach the user. The others count only towards average precision, which follows every threshold.
    """
    kept = detections[detections.kept]
    precisions = _match(truth, detections, len(classes)).average_precision
    named, boxed = _match(truth, kept, len(classes)), _match(truth.assign(label=0), kept.assign(label=0), 1)
    truth, kept = truth.assign(found=named.found, boxed=boxed.found), kept.assign(right=named.right)
    each = {
        name: _shares(truth[truth.label == label], kept[kept.label == label])
        | {"ap50": float(precisions[label]) if precisions[label] >= 0 else None}
        for label, name in enumerate(classes)
    }
    scores = _shares(truth, kept) | {"map50": float(precisions[precisions >= 0].mean()), "classes": each}
    outcomes = [
        truth[~named.found].assign(outcome="missed"),
        kept.assign(outcome=np.where(named.right, "right", "false_alarm")),
    ]
    return scores, pd.concat(outcomes, ignore_index=True)[["image", *CORNERS, "label", "outcome"]]


def clear_of(detections: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """The detections that match none of the boxes."""
    return detections[~_match(boxes.assign(label=0), detections.assign(label=0), 1).right]


def _shares(truth: pd.DataFrame, kept: pd.DataFrame) -> dict[str, Any]:
    hits = {"precision": (kept, "right"), "recall": (truth, "found"), "detector_recall": (truth, "boxed")}
    shares = {name: share(boxes[hit].to_numpy(), boxes.unit.to_numpy()) for name, (boxes, hit) in hits.items()}
    return {
        **{name: value for name, (value, _) in shares.items()},
        "intervals": {name: bounds for name, (_, bounds) in shares.items()},
        "objects": len(truth),
        "found": int(truth.found.sum()),
        "false_alarms": int((~kept.right).sum()),
    }


def _match(truth: pd.DataFrame, detections: pd.DataFrame, classes: int) -> Matching:
    images = pd.Index(sorted({*truth.image, *detections.image}))
    with redirect_stdout(io.StringIO()):
        evaluator = COCOeval(_as_coco(truth, images, classes), _as_coco(detections, images, classes), "bbox")
        settings = evaluator.params
        settings.iouThrs, settings.areaRng, settings.maxDets = np.array([IOU]), [[0, np.inf]], [len(detections) + 1]
        evaluator.evaluate()
        evaluator.accumulate()
    found, right = np.zeros(len(truth), bool), np.zeros(len(detections), bool)
    for result in filter(None, evaluator.evalImgs):
        found[np.array(result["gtIds"], int) - 1] = result["gtMatches"][0]
        right[np.array(result["dtIds"], int) - 1] = result["dtMatches"][0]
    return Matching(found, right, evaluator.eval["precision"][0, :, :, 0, 0].mean(0))


def _as_coco(boxes: pd.DataFrame, images: pd.Index, classes: int) -> COCO:
    corners = boxes[CORNERS].to_numpy(float)
    sizes = corners[:, 2:] - corners[:, :2]
    annotations = {
        "id": np.arange(len(boxes)) + 1,  # the evaluator takes 0 for no match
        "image_id": images.get_indexer(boxes.image),
        "category_id": boxes.label.to_numpy(),
        "bbox": np.hstack([corners[:, :2], sizes]).tolist(),
        "area": sizes.prod(1),
        "score": np.asarray(boxes.get("score", 1)),
        "iscrowd": 0,
    }
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": label} for label in range(classes)],
        "annotations": pd.DataFrame(annotations).to_dict("records"),
    }
    coco.createIndex()
    return coco
