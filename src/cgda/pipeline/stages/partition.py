"""Splitting a fold's frames into roles. The labels of the unlabelled frames go no further."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from cgda.data.leaks import find_leaks
from cgda.data.lists import match_images, read_split
from cgda.data.pools import CropSpec
from cgda.data.sequences import Relations, own_test, relate
from cgda.data.splits import ROLES, UNUSED, check_classes, draw_roles, without_copies
from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import EXTRA, WORK, user_path
from cgda.pipeline.remembered_roles import recall, remember
from cgda.progress import console
from cgda.storage import write_json


def partition(stage: Stage) -> None:
    config, data = stage.config, Frames.load(WORK / "dataset")
    frames, fold = data.table, config.folds[stage.fold]
    relations, history = relate(frames, data.boxes, data.whole_images), recall(stage.fold, config)
    if config.split.file:
        roles = without_copies(frames, _listed_roles(frames, config.split.file, stage.fold), relations)
    else:
        roles, history = draw_roles(frames, data.boxes, relations, fold, config.split, history)
    boxes = data.boxes[data.boxes.image.isin(frames.image[roles.isin(ROLES[:-1])])]

    corrections = Frames.load(WORK / "dataset" / "corrections")
    corrected = frames.image.isin(corrections.table.image) & roles.isin(["unlabelled", "labelled"])
    roles[corrected] = "labelled"
    new = corrections.boxes[corrections.boxes.image.isin(frames.image[corrected])]
    boxes = pd.concat([boxes[~boxes.image.isin(frames.image[corrected])], new])
    if left_out := len(corrections.table) - corrected.sum():
        console.print(f"  {left_out} corrected frames are not training frames of this fold, and stay as they were")

    classes = check_classes(roles, boxes, frames)
    remember(history, stage.fold, config)

    drawn = not (config.split.file or fold.training or own_test(frames, data.boxes).any())
    test_boxes = _test_boxes(stage.out / "test", data, relations, roles, drawn)
    frames = frames.assign(unit=relations.pieces if fold.training else relations.samples())
    frames.loc[roles == "test", "unit"] = relations.samples((roles == "test").to_numpy())
    for role in ROLES:
        table = frames[roles == role].drop(columns=["split", "annotated", "sketch"]).reset_index(drop=True)
        visible = test_boxes if role == "test" else boxes[boxes.image.isin(table.image)]
        replace(data, table=table, boxes=visible.reset_index(drop=True)).save(stage.out / role)
    write_json(stage.out / "spec.json", _spec(stage, data, frames[roles == "labelled"], classes).model_dump())
    console.print("  frames: " + ", ".join(f"{(roles == role).sum()} {role}" for role in (*ROLES[::-1], UNUSED)))


def _test_boxes(folder: Path, data: Frames, relations: Relations, roles: pd.Series, drawn: bool) -> pd.DataFrame:
    """The test boxes, marked `clean` or not. What leaks is said, and written to `folder`."""
    test, seen = (roles == "test").to_numpy(), roles.isin(ROLES[1:]).to_numpy()
    boxes, tested = data.boxes, data.boxes.image.isin(data.table.image[test])
    # No gap parts a parked car from itself, so a drawn split does not test on it, unless its class has nothing else.
    repeated = tested & relations.repeated(seen) & drawn
    repeated &= boxes.label.isin(boxes.label[tested & ~repeated])
    others = replace(relations, tracks=relations.tracks[~repeated])
    clean, leaks = find_leaks(data.table, boxes[~repeated], others, test, seen)
    write_json(folder / "leaks.json", leaks)
    boxes[repeated].to_parquet(folder / "repeated.parquet", index=False)
    if repeated.any():
        console.print(f"  {repeated.sum()} test boxes show an object that training also sees; left out")
    for image, twin in leaks["examples"][:1]:
        console.print(
            f"  {leaks['leaking_frames']} of {leaks['test_frames']} test frames show what training also sees, as "
            f"{image} does with {twin}. The rest are also scored apart.",
            style="yellow",
        )
    return boxes[~repeated].assign(clean=clean)[tested[~repeated]]


def _listed_roles(frames: pd.DataFrame, file: str, fold: str) -> pd.Series:
    listed = read_split(user_path(file))
    listed = listed[listed.fold.str.casefold().isin(["", fold.casefold()])]
    if listed.empty:
        raise CgdaError(f"{file} has no rows for the fold {fold}. Add some, or remove the fold from params.yaml.")
    listed = listed.assign(image=match_images(listed.image, frames.image.tolist(), user_path(file)))
    listed = listed.drop_duplicates(["image", "role"])
    bare = listed.image.isin(frames.image[~frames.annotated]) & (listed.role != "unlabelled")
    for wrong, reason in ((listed.image.duplicated(), "has two roles"), (bare, "has no annotations for its role")):
        if wrong.any():
            row = listed[wrong].iloc[0]
            raise CgdaError(f"{file}: line {row.line}: {row.image} {reason}. Change or remove the line.")
    roles = frames.image.map(listed.set_index("image").role)
    return roles.fillna(frames.image.str.startswith(EXTRA).map({True: "unlabelled", False: UNUSED}))


def _spec(stage: Stage, data: Frames, labelled: pd.DataFrame, classes: tuple[str, ...]) -> CropSpec:
    """Decided by the labelled training frames alone."""
    window = None
    if len(deep := labelled.image[labelled.bits > 8]):
        from cgda.data.crops import shared_window

        window = shared_window(data.read(deep, stage.config))
    return CropSpec(
        classes=classes,
        channels=3 if labelled.colour.any() else 1,
        bits=labelled.bits.max().item(),
        window=window,
        frame_side=None if data.whole_images else int(labelled[["width", "height"]].max(axis=1).quantile(0.1)),
    )
