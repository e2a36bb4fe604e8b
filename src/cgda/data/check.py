"""What a dataset holds and what is wrong with it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cgda.data import layout
from cgda.data.dataset import Dataset, Problem

FEWEST_IMAGES = 3  # one each for training, validation and reference
EXAMPLES_SHOWN = 3


def check(dataset: Dataset) -> dict[str, Any]:
    """The format, the number of images, the boxes or images of each class, and every problem."""
    problems = [*dataset.problems, *_class_problems(dataset), *_copies(dataset), *_unannotated(dataset)]
    return {
        "format": dataset.format,
        "images": len(dataset.frames),
        "classes": {label: int(count) for label, count in sorted(dataset.boxes["label"].value_counts().items())},
        "problems": [problem.as_dict() for problem in problems],
    }


def describe(report: dict[str, Any]) -> str:
    """The report as plain text, with like problems grouped and counted."""
    classes = report["classes"]
    lines = [f"Format: {report['format']}", f"Images: {report['images']:,}", f"Classes: {len(classes):,}"]
    width = max(map(len, classes), default=0)
    lines += [f"  {label:<{width}}  {count:>7,}" for label, count in classes.items()]
    for title, mended in (("Problems", False), ("Mended", True)):
        problems = [problem for problem in report["problems"] if problem["mended"] == mended]
        lines.append(f"{title}: {len(problems):,}")
        alike = defaultdict(list)
        for problem in problems:
            alike[re.sub(r"'[^']*'|^line \d+: |\d+", "", problem["message"])].append(problem)
        for group in alike.values():
            lines += [f"  {problem['file']}: {problem['message']}" for problem in group[:EXAMPLES_SHOWN]]
            if len(group) > EXAMPLES_SHOWN:
                lines.append(f"    and {len(group) - EXAMPLES_SHOWN:,} more like these (--json lists them all)")
    # A file name must not be able to send commands to the terminal.
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def _class_problems(dataset: Dataset) -> Iterator[Problem]:
    boxes = dataset.boxes.merge(dataset.frames[["image", "split", "digest"]], on="image")
    if boxes["label"].nunique() == 1:
        yield Problem(".", f"has only the class {boxes['label'].iloc[0]!r}; a classifier needs two or more.")
    tested = set(boxes.loc[boxes["split"] == "test", "label"])
    needed = FEWEST_IMAGES + (not tested)
    spellings: dict[str, str] = {}
    for label, rows in boxes.groupby("label"):
        count = rows.loc[rows["split"] != "test", "digest"].nunique()
        if count < needed:
            where = " outside the test split" if tested else ""
            message = f"class {label!r} is too small to split: it is in {count} of the {needed} images needed{where}."
            yield Problem(rows["image"].iloc[0], f"{message} Label more, merge it or leave it out.")
        if tested and label not in tested:
            yield Problem(".", f"class {label!r} is not in the test split, so it cannot be scored.")
        if (other := spellings.setdefault(re.sub(r"[\s._-]", "", layout.casefolded(label)), label)) != label:
            yield Problem(
                rows["image"].iloc[0], f"classes {other!r} and {label!r} are spelled almost alike; both are kept."
            )


def _copies(dataset: Dataset) -> Iterator[Problem]:
    frames = dataset.frames[dataset.frames.duplicated("digest", keep=False)]
    labels = dict(zip(dataset.boxes["image"], dataset.boxes["label"], strict=True)) if dataset.whole_images else {}
    originals: dict[str, tuple[str, str]] = {}
    for image, split, digest in zip(frames["image"], frames["split"], frames["digest"], strict=True):
        first, first_split = originals.setdefault(digest, (image, split))
        if split and first_split and split != first_split:
            yield Problem(image, f"is the same image as {first!r}, in two splits ({first_split} and {split}).")
        elif image in labels and labels.get(first, labels[image]) != labels[image]:
            yield Problem(image, f"is the same image as {first!r}, with another class.")
        elif image != first:
            yield Problem(image, f"is the same image as {first!r}; copies stay on one side of a split.", mended=True)
        if split and not first_split:
            originals[digest] = image, split


def _unannotated(dataset: Dataset) -> Iterator[Problem]:
    if dataset.format != "images":
        for image in dataset.frames.loc[~dataset.frames["annotated"], "image"]:
            if not layout.is_unlabelled(image):
                yield Problem(image, "has no annotations; it counts as unlabelled, not as empty.")
