"""`cgda predict`: from a path to a CSV file, with a word about every image that has no row in it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cgda.data.dataset import CORNERS
from cgda.data.images import decode
from cgda.data.prefetch import prefetch
from cgda.data.readers.stock import DRAWN
from cgda.data.tables import write_csv
from cgda.errors import CgdaError
from cgda.inference import Mode
from cgda.inference.frames import Frame, with_crops
from cgda.inference.inputs import as_boxes, level_warning
from cgda.inference.model import Model, load
from cgda.inference.outputs import check_output, is_inside
from cgda.inference.pictures import SIGNATURE as PICTURE_SIGNATURE
from cgda.inference.pictures import draw
from cgda.inference.sources import Inputs, choose_mode, open_inputs, smallest_frame
from cgda.progress import console, progress

# The whole header, so that a file to which the user has added a column is theirs.
SIGNATURE = rb'\Aimage,xmin,ymin,xmax,ymax,detector_confidence,class(,p_[^,\n]*|,"p_([^"]|"")*")+(,true_class)?\n'
MEANINGS = {
    "crops": "each image is classified whole, as one object",
    "boxes": "the annotated boxes are classified",
    "detect": "each image is searched with the model's detector",
}


def predict(
    folder: Path,
    path: Path,
    out: Path,
    mode: Mode = "auto",
    confidence: float | None = None,
    pictures: Path | None = None,
    device: str = "auto",
) -> str:
    """Write the CSV file, and return a summary."""
    model, source = load(folder, device), open_inputs(path, mode)
    _check_outputs(path, source, out, pictures)
    if mode == "boxes" and not source.boxes:
        raise CgdaError(
            f"{path} has no annotated boxes. Give a dataset's folder, or use --mode crops or --mode detect."
        )
    guessed, mode = mode == "auto", choose_mode(source, model) if mode == "auto" else mode
    console.print(f"Mode {mode}: {MEANINGS[mode]}." + (" Change that with --mode." if guessed else ""))

    confidence = model.threshold if confidence is None else confidence
    frames = _read(source, mode, model, smallest_frame(model) if guessed and mode == "crops" else None)
    if mode == "detect" or (mode == "boxes" and model.detector and len(source.boxes) < len(source.images)):
        console.print(f"Searching {len(source.images) - len(source.boxes)} frames that have no annotations.")
        answers = model.search(frames, confidence)
    else:  # the detector shows a bar of its own
        answers = model.classify(progress(frames, "Classifying", len(source.images)))

    def classified() -> Iterator[tuple[Frame, np.ndarray]]:
        for frame, rows in answers:
            if not len(rows):
                empty = (
                    "annotated as empty"
                    if frame.confidence is None
                    else f"no detection from --confidence {confidence:g}"
                )
                source.notes.append((frame.name, empty))
            if pictures:
                draw(frame, rows, model.spec, _picture(pictures, frame.name))
            read.append(frame.name)
            yield frame, rows

    read: list[str] = []
    table = model.table(classified())
    _report(source.notes)
    if not read:
        raise CgdaError(f"No image of {path} can be used, for the reasons above.")
    if mode == "boxes":  # a frame's rows follow the order of its boxes
        places = zip(table.image, table.groupby("image").cumcount(), strict=True)
        table["true_class"] = [source.labels[image][row] if image in source.labels else "" for image, row in places]
    write_csv(table.round(dict.fromkeys(CORNERS, 2)), out)
    return f"Wrote {len(table)} rows to {out}, from {table.image.nunique()} of {len(source.images)} images."


def _read(source: Inputs, mode: Mode, model: Model, frame_side: float | None) -> Iterator[Frame]:
    def attempt(file: Path) -> Frame | str:
        try:
            pixels = decode(file)
        except CgdaError as error:
            return str(error).removeprefix(f"{file}: ")
        frame = Frame(names[file], pixels, source.boxes.get(names[file]))
        return with_crops(frame._replace(boxes=as_boxes(None, pixels)), model.spec) if mode == "crops" else frame

    names = {source.root / image: image for image in source.images}
    attempts = prefetch(attempt, list(names), may_fork=mode == "crops")
    for name, frame in zip(names.values(), attempts, strict=True):
        if isinstance(frame, str):
            source.notes.append((name, f"left out: {frame}"))
            continue
        if mode == "boxes" and name not in source.boxes and not model.detector:
            source.notes.append((name, "left out: it has no annotations, and the model has no detector"))
            continue
        if reason := level_warning(frame.pixels, model.spec):
            source.notes.append((name, reason))
        if frame_side and max(frame.pixels.shape[:2]) >= frame_side:
            source.notes.append((name, "classified whole, although it is as large as a frame"))
        yield frame


def _check_outputs(path: Path, source: Inputs, out: Path, pictures: Path | None) -> None:
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise CgdaError(f"--out {out}: name a .csv file.")
    check_output(out, "--out", SIGNATURE)
    if pictures:
        if source.images != [path.name] and is_inside(pictures, source.root):
            raise CgdaError(f"--pictures {pictures} is inside the input, {source.root}. Choose a folder outside it.")
        for image in source.images:
            check_output(_picture(pictures, image), "--pictures", PICTURE_SIGNATURE)


def _picture(folder: Path, image: str) -> Path:
    """The image's own extension stays in the name, so that a.png and a.tif get a picture each."""
    return folder / f"{image}{DRAWN}"


def _report(notes: Iterable[tuple[str, str]]) -> None:
    files = defaultdict(list)
    for file, reason in notes:
        files[reason].append(file)
    for reason, names in files.items():
        console.print(f"{reason.rstrip('.')} ({len(names)}): {', '.join(names)}", style="yellow")
