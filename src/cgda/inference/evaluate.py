"""`cgda evaluate`: a stored model's scores on any labelled dataset."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS, Dataset
from cgda.data.images import decode
from cgda.data.leaks import find_leaks
from cgda.data.prefetch import prefetch
from cgda.data.readers import read_dataset
from cgda.data.sequences import relate
from cgda.errors import CgdaError
from cgda.evaluation.predictions import Predictions
from cgda.inference.frames import Frame
from cgda.inference.inputs import level_warning
from cgda.inference.large_frames import displayable_in_bands
from cgda.inference.model import Model, load
from cgda.inference.outputs import check_output
from cgda.inference.provenance import Provenance
from cgda.inference.whole_frames import SAMPLED_FRAMES, score_whole_frames
from cgda.progress import console, progress
from cgda.report import terminal, wording
from cgda.storage import write_text

EXCLUDED = -1


def evaluate(
    folder: Path,
    data: Path,
    as_json: bool = False,
    report: Path | None = None,
    device: str = "auto",
    renames: Sequence[str] = (),
    split: str | None = None,
    all_frames: bool = False,
) -> str:
    """What to print. `renames` are LABEL=CLASS."""
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise CgdaError(f"--report {report}: name an .html file.")
        check_output(report, "--report", b'<meta name="generator" content="cgda evaluate">')
    model, provenance, dataset = load(folder, device), Provenance.load(folder), read_dataset(data, ask=False)
    for problem in (problems := [problem for problem in dataset.problems if not problem.mended])[:5]:
        console.print(str(problem), style="yellow")
    chosen = _labelled_frames(dataset, data, split)
    relations = relate(dataset.frames, dataset.boxes, dataset.whole_images)
    seen = dataset.frames.digest.isin(provenance.digests).to_numpy()
    clean, leaks = find_leaks(dataset.frames, dataset.boxes, relations, chosen, seen)
    frames = dataset.frames[chosen].assign(unit=relations.samples(chosen))
    boxes = dataset.boxes.assign(clean=clean).merge(frames[["image", "unit"]]).sort_values("image", kind="stable")
    truth, unknown = _as_classes(boxes, model.classifier.classes, provenance, renames)

    read = partial(_read, dataset.root)
    predictions = Predictions(model.classifier.classes, truth, _logits(model, truth, read(truth.image.unique())))
    detection, outcomes = None, None
    if not dataset.whole_images:
        detection, outcomes = score_whole_frames(model, frames, truth, read, None if all_frames else SAMPLED_FRAMES)
    as_labelled = boxes.label[truth.index].groupby(truth.label)
    single = (as_labelled.nunique() == 1) & as_labelled.first().isin(relations.single_objects)
    scores: dict[str, Any] = predictions.scores() | {
        "detection": detection,
        "whole_images": dataset.whole_images,
        "unordered": leaks["unordered"],
        "single_objects": [predictions.classes[label] for label in single.index[single]],
        "unknown_labels": unknown,
        "problems": len(problems),
    }
    if report:
        from cgda.report.model_pictures import model_pictures  # loads matplotlib
        from cgda.report.pages import evaluation_page

        pictures = model_pictures(predictions, outcomes, read, partial(displayable_in_bands, spec=model.spec))
        write_text(report, evaluation_page(f"{folder} on {data}", scores, predictions, pictures))
    if as_json:
        return json.dumps(scores, indent=1, ensure_ascii=False, allow_nan=False)
    return terminal.evaluation(scores) + (f"\nReport: {report}" if report else "")


def _labelled_frames(dataset: Dataset, data: Path, split: str | None) -> np.ndarray:
    frames = dataset.frames
    if dataset.boxes.empty:
        raise CgdaError(f"{data} has no labels to score against. For unlabelled images, use `cgda predict`.")
    splits = sorted(set(frames.split[frames.image.isin(dataset.boxes.image)]) - {""})
    if split and split not in splits:
        raise CgdaError(f"{data} has no labelled {split} split. Its splits: {', '.join(splits) or 'none'}.")
    if not split and len(splits) > 1:
        console.print(f"Scoring the splits {wording.listed(splits)} together. Choose one with --split.")
    return (frames.annotated & (frames.split == split) if split else frames.annotated).to_numpy()


def _as_classes(
    boxes: pd.DataFrame, classes: Sequence[str], provenance: Provenance, renames: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The boxes whose label is a class, named as in training, and the count of each label that nothing accounts for."""
    key: Callable[[str], str]
    key = str.casefold if len(set(map(str.casefold, classes))) == len(classes) else str  # letters may differ by case
    positions = {key(name): position for position, name in enumerate(classes)}
    meanings: dict[str, int | None] = {
        **positions,
        **{key(label): positions.get(key(name)) for name, labels in provenance.classes.items() for label in labels},
        **{key(label): EXCLUDED for label in provenance.exclude},
    }
    labels = boxes.label.map(key)
    for rename in renames:
        label, _, name = key(rename).partition("=")
        if name not in positions or label not in set(labels):
            raise CgdaError(f"--map {rename}: give LABEL=CLASS. {_both_sides(boxes, classes)}")
        meanings[label] = positions[name]
    mapped = labels.map(meanings).astype(float)
    if not (known := mapped >= 0).any():
        raise CgdaError(f"No label is a class of the model. {_both_sides(boxes, classes)} Pair them with --map.")
    if len(excluded := boxes.label[mapped == EXCLUDED]):
        console.print(f"Left out, as in training: {len(excluded):,} labelled {wording.listed(excluded.unique())}.")
    return boxes[known].assign(label=mapped[known].astype(int)), boxes.label[mapped.isna()].value_counts().to_dict()


def _both_sides(boxes: pd.DataFrame, classes: Sequence[str]) -> str:
    labels = sorted(set(boxes.label))
    return f"The data's labels are {wording.listed(labels, 12)}, and the classes are {wording.listed(classes, 12)}."


def _read(root: Path, images: Iterable[str]) -> Iterator[np.ndarray]:
    return prefetch(decode, [root / image for image in images])


def _logits(model: Model, truth: pd.DataFrame, images: Iterable[np.ndarray]) -> np.ndarray:
    """The logarithms of what `cgda predict` gives."""
    rows, corners = truth.groupby("image").indices, truth[CORNERS].to_numpy(np.float32)
    misread: dict[str, list[str]] = {}

    def frames() -> Iterator[Frame]:
        for name, pixels in zip(truth.image.unique(), progress(images, "Classifying", len(rows)), strict=True):
            if reason := level_warning(pixels, model.spec):
                misread.setdefault(reason, []).append(name)
            yield Frame(name, pixels, corners[rows[name]])

    probabilities = np.concatenate([answers for _, answers in model.classify(frames())])
    for reason, names in misread.items():
        console.print(f"{reason} ({len(names):,}): {wording.listed(names)}", style="yellow")
    return np.log(probabilities.astype(np.float64).clip(np.finfo(np.float32).smallest_subnormal))
