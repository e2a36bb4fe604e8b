"""Learning what clutter looks like. Detections that match nothing in an annotated frame are free examples of it."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize

from cgda.detection.partition import best_matches
from cgda.detection.screen import FLOOR, Screen, odds
from cgda.evaluation.detection import clear_of
from cgda.recipe.folds import deal
from cgda.recipe.ridge import held_out, ridge, weights_of

BACKGROUND_IOU = 0.3  # a box between this and a match is neither an object nor background
PARTS = 4
MOST_FRAMES, MOST_OBJECTS, MOST_BACKGROUND = 100, 150, 150
BACKGROUND_PER_OBJECT = 3
PENALTY = 1.0
PRIOR = np.array([1.5, 1.0, 0.5])  # on the weights of confidence and looks, and the bias; each give or take one
BETA = 0.5  # of the F-score: a false alarm is worse than a miss
THRESHOLDS = (0.25, 0.5)


def held_out_frames(frames: pd.DataFrame, boxes: pd.DataFrame, seed: int) -> np.ndarray:
    """About a quarter of the frames, in whole units where there are several. The others always hold an object."""
    has_objects = frames.image.isin(boxes.image).to_numpy()
    units = pd.factorize(frames.unit if frames.unit[has_objects].nunique() > 1 else frames.image)[0]
    folds = deal(has_objects.astype(int), units, PARTS, seed)
    parts = [folds == fold for fold in np.unique(folds) if has_objects[folds != fold].any()]
    parts = [part for part in parts if has_objects[part].any()]
    return min(parts, key=lambda part: abs(part[has_objects].mean() - 1 / PARTS), default=np.zeros(len(frames), bool))


def frames_to_judge(names: pd.Series, boxes: pd.DataFrame) -> list[str]:
    """A sample that bounds the time spent on many frames, or on crowded ones."""
    names = names.sample(min(len(names), MOST_FRAMES), random_state=0)
    counts = boxes.image.value_counts().reindex(names, fill_value=0).to_numpy()
    return names[counts.cumsum() - counts < MOST_OBJECTS].tolist()


def examples_of(found: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The boxes to learn from, with `right` and `iou`. `found` marks the frames that its detector had `held_out`."""
    found = found.sort_values("confidence", ascending=False, ignore_index=True)
    wrong = clear_of(found.assign(score=found.confidence), truth).index
    found = found.assign(right=~found.index.isin(wrong), iou=best_matches(found, truth)[0])
    judged = found[found.held_out & (found.confidence >= FLOOR)]
    objects = truth.sample(min(len(truth), MOST_OBJECTS), random_state=0).assign(right=True, iou=1.0)
    background = found[found.iou < BACKGROUND_IOU].drop(judged.index, errors="ignore")
    others = pd.concat([objects, background[: min(MOST_BACKGROUND, BACKGROUND_PER_OBJECT * len(objects))]])
    return pd.concat([judged, others.assign(held_out=False)], ignore_index=True)


def fit_screen(index: pd.DataFrame, features: np.ndarray, held_out_objects: int, accuracy: float = 1) -> Screen:
    """The looks are learnt from every example. How far to trust them, and the threshold, come from held-out frames.

    `accuracy` is the classifier's, since only an object that is also named rightly counts.
    """
    right, judged = index.right.to_numpy(bool), index.held_out.to_numpy(bool)
    clear = right | (index.iou.to_numpy() < BACKGROUND_IOU)
    weights, bias, looks = _looks(torch.from_numpy(features), right, clear, index.image)
    evidence = np.column_stack([odds(index.confidence.to_numpy()), looks, np.ones(len(index))])[judged]
    signs = 2 * right[judged] - 1

    def loss(values: np.ndarray) -> float:
        return np.logaddexp(0, -signs * (evidence @ values)).sum() + np.square(values - PRIOR).sum() / 2

    values = minimize(loss, PRIOR, bounds=[(0, None), (0, None), (None, None)]).x
    hits = accuracy * right[judged][np.argsort(-evidence @ values)].cumsum()
    # For calibrated scores, the best F-score over 1 + β² is the threshold that reaches it (Lipton et al., 2014).
    threshold = (hits / (np.arange(1, len(hits) + 1) + BETA**2 * held_out_objects)).max(initial=0)
    return Screen(
        threshold=round(np.clip(threshold, *THRESHOLDS), 2),
        confidence_weight=values[0],
        bias=values[1] * bias + values[2],
        weights=(values[1] * weights).tolist(),
    )


def _looks(
    features: torch.Tensor, right: np.ndarray, clear: np.ndarray, frames: pd.Series
) -> tuple[np.ndarray, float, np.ndarray]:
    """A ridge regression to ±1 on the `clear` examples: its weights, its bias, and each frame's values without it."""
    if not (clear & ~right).any():
        return np.zeros(features.shape[1]), 0.0, np.zeros(len(features))
    weights = torch.full((len(features),), 1e-4)
    weights[clear] = weights_of(right[clear].astype(int))
    centre, spread = weights @ features / weights.sum(), features.std(0)
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-6) / features.shape[1] ** 0.5
    points, targets = (features - centre) * scale, torch.tensor(2.0 * right - 1).float()[:, None]
    coefficients = ridge(points, targets, weights, PENALTY)[:, 0] * scale
    values = held_out(points @ points.T, targets, weights, PENALTY, pd.factorize(frames)[0])
    return coefficients.numpy(), float(-coefficients @ centre), values[:, 0].numpy()
