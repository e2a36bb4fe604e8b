"""Sorts a detector's output into strong detections, which get a label, and weak ones (thermal paper, Eq. 1–4)."""

import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS

SAME_OBJECT_IOU = 0.5


def partition_detections(
    detections: pd.DataFrame, boxes: pd.DataFrame, min_confidence: float, min_iou: float
) -> pd.DataFrame:
    """Return `detections` with `iou`, `source` (strong, u_low or u_high) and `label` (empty unless strong).

    `boxes` are the annotations that may be used, `min_confidence` is τc and `min_iou` is τ.
    """
    iou, label = best_matches(detections, boxes)
    confident = detections["confidence"].to_numpy(np.float64) >= min_confidence
    strong = confident & (iou > min_iou)  # Eq. 1
    # Eq. 3 and 4. U_high also takes IoU = τ, which the paper leaves in no set.
    source = np.select([strong, confident], ["strong", "u_high"], "u_low")
    return detections.assign(iou=iou, source=source, label=np.where(strong, label, ""))


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Eq. 2 for each of N boxes with each of M, as N × M. Two empty boxes have IoU 0."""
    intersection = intersections(first, second)
    union = areas(first)[:, None] + areas(second) - intersection
    return np.divide(intersection, union, out=np.zeros(union.shape), where=union > 0)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    return (high - low).clip(min=0).prod(axis=2)


def best_matches(detections: pd.DataFrame, boxes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's best IoU with a box of its own frame, and that box's label."""
    # argmax takes the first of equals, so in this order a tie goes to the smallest box.
    boxes = boxes.iloc[np.argsort(areas(boxes[CORNERS].to_numpy(np.float64)), kind="stable")]
    found, truth = detections[CORNERS].to_numpy(np.float64), boxes[CORNERS].to_numpy(np.float64)
    names = boxes["label"].to_numpy(object)
    iou, label = np.zeros(len(found)), np.full(len(found), "", object)
    annotated = boxes.groupby("image").indices
    for image, rows in detections.groupby("image").indices.items():
        if image in annotated:
            overlaps = pairwise_iou(found[rows], truth[annotated[image]])
            iou[rows] = overlaps.max(axis=1)
            label[rows] = names[annotated[image][overlaps.argmax(axis=1)]]
    return iou, label


def areas(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2:] - corners[:, :2]).prod(axis=1)
