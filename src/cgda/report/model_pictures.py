"""Pictures of one model at work: its charts, its most confident mistakes, and frames that it searched."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from PIL import ImageDraw

from cgda.data.dataset import CORNERS
from cgda.evaluation.predictions import Predictions
from cgda.report.drawing import FRAME_SIDE, ORANGE, SKY, as_png, fitted
from cgda.report.evidence import Picture, Read
from cgda.report.predictions import calibration_picture, confusion_pictures
from cgda.report.wording import counted, listed

MISTAKES, TILE, FRAMES = 18, 192, 4
SURROUNDINGS = 0.4  # shown on each side of a box, as a share of its longer side
OUTCOMES = {"right": (SKY, 0), "false_alarm": (ORANGE, 0), "missed": ("#ff2fa0", 4)}  # colour, and outset


def model_pictures(
    predictions: Predictions, outcomes: pd.DataFrame | None, read: Read, displayable: Callable[[np.ndarray], np.ndarray]
) -> dict[str, list[Picture]]:
    """By their place on the page. `outcomes` are the boxes of `score_detections`."""

    def visible(images: Iterable[str]) -> Iterator[np.ndarray]:
        return map(displayable, read(images))

    return {
        "model": [*confusion_pictures(predictions), calibration_picture(predictions)],
        "mistakes": _mistakes(predictions, visible),
        "searched": [] if outcomes is None else _searched(outcomes, predictions.classes, visible),
    }


def _mistakes(predictions: Predictions, read: Read) -> list[Picture]:
    worst, names, pictures = predictions.mistakes()[:MISTAKES], predictions.classes, []
    rows = zip(worst.items.itertuples(), worst.probabilities, read(worst.items.image), strict=True)
    for number, (item, probabilities, pixels) in enumerate(rows, 1):
        box = np.array([getattr(item, corner) for corner in CORNERS])
        is_whole = (box == [0, 0, *pixels.shape[1::-1]]).all()
        title = f"True: {names[item.label]}\nSaid: {names[probabilities.argmax()]}, {_sure(probabilities.max())}"
        caption = item.image + ("" if is_whole else "\nbox " + ", ".join(f"{corner:.0f}" for corner in box))
        png = as_png(fitted(pixels, TILE)[0]) if is_whole else _in_surroundings(pixels, box)
        pictures.append(Picture(f"mistake_{number}", title, caption, png))
    return pictures


def _sure(probability: float) -> str:
    return f"{probability:.0%}" if probability < 0.99 else ">99%"


def _in_surroundings(pixels: np.ndarray, box: np.ndarray) -> bytes:
    centre, reach = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).max() * (0.5 + SURROUNDINGS)
    start, end = np.floor(centre - reach).clip(0).astype(int), np.ceil(centre + reach).astype(int)
    image, scale = fitted(pixels[start[1] : end[1], start[0] : end[0]], TILE)
    ImageDraw.Draw(image).rectangle(((box - np.tile(start, 2)) * scale).tolist(), outline=ORANGE, width=2)
    return as_png(image)


def _searched(outcomes: pd.DataFrame, classes: Sequence[str], read: Read) -> list[Picture]:
    """By turns, the frames with the most misses and the most false alarms."""
    counts = pd.crosstab(outcomes.image, outcomes.outcome).reindex(columns=list(OUTCOMES), fill_value=0)
    worst = [counts[kind].sort_values(ascending=False, kind="stable").index for kind in ("missed", "false_alarm")]
    chosen, pictures = list(dict.fromkeys(name for pair in zip(*worst, strict=True) for name in pair))[:FRAMES], []
    for number, (name, pixels) in enumerate(zip(chosen, read(chosen), strict=True), 1):
        (image, scale), boxes = fitted(pixels, FRAME_SIDE), outcomes[outcomes.image == name]
        parts = []
        for outcome, (colour, outset) in OUTCOMES.items():
            own = boxes[boxes.outcome == outcome]
            for corners in own[CORNERS].to_numpy() * scale + outset * np.array([-1, -1, 1, 1]):
                ImageDraw.Draw(image).rectangle(corners.tolist(), outline=colour, width=3)
            count = counted(len(own), "false alarm") if outcome == "false_alarm" else f"{len(own):,} {outcome}"
            parts.append(count + (f" ({listed(classes[label] for label in own.label.unique())})" if len(own) else ""))
        pictures.append(Picture(f"searched_{number}", name, ", ".join(parts) + ".", as_png(image)))
    return pictures
