"""What a dataset holds and what is wrong with it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cgda.data import layout
from cgda.data.dataset import Dataset, Problem
from cgda.data.leaks import find_leaks
from cgda.data.sequences import ROLES_WITH_LABELS, own_test, relate
from cgda.progress import printable

EXAMPLES_SHOWN = 3


def check(dataset: Dataset) -> dict[str, Any]:
    """The format, the number of images, the boxes or images of each class, and every problem."""
    checks = _class_problems, _copies, _near_copies, _own_validation, _depths, _unannotated
    problems = [*dataset.problems, *(problem for find in checks for problem in find(dataset))]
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
    for title, mended in (("Problems", False), ("Notices", True)):
        problems = [problem for problem in report["problems"] if problem["mended"] == mended]
        lines.append(f"{title}: {len(problems):,}")
        alike = defaultdict(list)
        for problem in problems:
            alike[re.sub(r"'[^']*'|^line \d+: |\d+", "", problem["message"])].append(problem)
        for group in alike.values():
            lines += [f"  {problem['file']}: {problem['message']}" for problem in group[:EXAMPLES_SHOWN]]
            if len(group) > EXAMPLES_SHOWN:
                lines.append(f"    and {len(group) - EXAMPLES_SHOWN:,} more like these (--json lists them all)")
    return "\n".join(map(printable, lines))


def _class_problems(dataset: Dataset) -> Iterator[Problem]:
    boxes = dataset.boxes.merge(
        dataset.frames[["image", "digest"]].assign(test=own_test(dataset.frames, dataset.boxes))
    )
    if (classes := boxes["label"].nunique()) == 1:
        yield Problem(".", f"has only the class {boxes['label'].iloc[0]!r}; a classifier needs two or more.")
    tested = set(boxes.loc[boxes["test"], "label"])
    needed = ROLES_WITH_LABELS - bool(tested)
    spellings: dict[str, str] = {}
    for label, rows in boxes.groupby("label"):
        count = rows.loc[~rows["test"], "digest"].nunique()
        if count < needed:
            where = " outside the test split" if tested else ""
            message = f"class {label!r} is too small to split: it is in {count} of the {needed} images needed{where}."
            spare = ", merge it or leave it out" if classes > 2 else ""
            yield Problem(rows["image"].iloc[0], f"{message} Label at least {needed - count} more{spare}.")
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


def _near_copies(dataset: Dataset) -> Iterator[Problem]:
    frames, boxes = dataset.frames, dataset.boxes
    relations = relate(frames, boxes, dataset.whole_images)
    sizes = frames.digest.groupby(relations.scenes).nunique()
    if len(sizes := sizes[sizes > 1]):
        message = (
            f"{sizes.sum():,} images are near-copies or neighbouring frames, in {len(sizes):,} sets; this one's is the "
            f"largest, with {sizes.max():,}. A drawn split keeps a set on one side, or cuts it into blocks with a gap."
        )
        yield Problem(frames.image[relations.scenes == sizes.idxmax()].iloc[0], message, mended=True)
    test = own_test(frames, boxes)
    leaks = find_leaks(frames, boxes, relations, test, frames.annotated.to_numpy() & ~test)[1]
    for image, twin in leaks["examples"][:1]:
        share = f"{leaks['leaking_frames']:,} of {leaks['test_frames']:,} test images"
        yield Problem(image, f"shows the same as {twin!r}: {share} leak like this. The rest are also scored apart.")
    if relations.unordered.any() and not relations.single_objects:
        message = (
            f"is one of {relations.unordered.sum():,} images of a fixed view, in an order that could not be confirmed. "
            "If they are shuffled video frames, scores will mean little: name them in order, or give groups or tracks."
        )
        yield Problem(frames.image[relations.unordered].iloc[0], message, mended=True)
    for label in relations.single_objects:
        if len(images := boxes.image[boxes.label == label]) > 1:
            yield Problem(images.iloc[0], f"class {label!r} is one object or scene, so its score will mean little.")


def _own_validation(dataset: Dataset) -> Iterator[Problem]:
    frames = dataset.frames
    if (val := frames.annotated & (frames.split == "val")).any():
        use = "is the test set, as there is no other"
        if not own_test(frames, dataset.boxes)[val].all():
            use = "joins the training split, from which the other roles are drawn; split.file can keep it apart"
        yield Problem(".", f"the validation split ({val.sum():,} images) {use}.", mended=True)


def _depths(dataset: Dataset) -> Iterator[Problem]:
    frames = dataset.frames
    if frames.bits.nunique() > 1:
        kinds = [
            f"{len(names):,} of {bits} bits, such as {names.iloc[0]!r}" for bits, names in frames.groupby("bits").image
        ]
        message = f"mixes depths: {'; '.join(kinds)}. 8-bit images keep their levels, while deeper ones are stretched."
        yield Problem(".", message, mended=bool(frames.bits[frames.annotated].nunique() < 2))


def _unannotated(dataset: Dataset) -> Iterator[Problem]:
    frames = dataset.frames
    bare = frames.image[~frames.annotated & (frames.get("original", "") == "")]  # the readers report twins
    if dataset.format != "images" and (images := [image for image in bare if not layout.is_unlabelled(image)]):
        others = f", nor have {len(images) - 1:,} more" if len(images) > 1 else ""
        yield Problem(
            images[0], f"has no annotations{others}; such images count as unlabelled, not as empty.", mended=True
        )
