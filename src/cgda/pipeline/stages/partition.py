"""Splitting a fold's frames into roles. The labels of the unlabelled frames go no further."""

from dataclasses import replace

import pandas as pd

from cgda.data.lists import match_images, read_split
from cgda.data.pools import CropSpec
from cgda.data.splits import ROLES, UNUSED, check_classes, draw_roles, units, without_copies
from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import EXTRA, WORK, user_path
from cgda.progress import console
from cgda.storage import write_json

FEWEST_GROUPS = 5  # with fewer in the test set, intervals resample frames


def partition(stage: Stage) -> None:
    config, data = stage.config, Frames.load(WORK / "dataset")
    frames, fold = data.table, config.folds[stage.fold]
    if config.split.file:
        roles = without_copies(frames, _listed_roles(frames, config.split.file, stage.fold))
    else:
        roles = draw_roles(frames, data.boxes, fold, config.split)
    boxes = data.boxes[data.boxes.image.isin(frames.image[roles.isin(ROLES[:-1])])]

    corrections = Frames.load(WORK / "dataset" / "corrections")
    corrected = frames.image.isin(corrections.table.image) & roles.isin(["unlabelled", "labelled"])
    roles[corrected] = "labelled"
    new = corrections.boxes[corrections.boxes.image.isin(frames.image[corrected])]
    boxes = pd.concat([boxes[~boxes.image.isin(frames.image[corrected])], new])
    if left_out := len(corrections.table) - corrected.sum():
        console.print(f"  {left_out} corrected frames are not training frames of this fold, and stay as they were")

    shared = set(frames.group[roles == "test"]) & set(frames.group[roles == "labelled"]) - {""}
    if shared:
        console.print(
            f"  The given split has {len(shared)} groups in both training and test; it is kept.", style="yellow"
        )
    classes = check_classes(roles, boxes, frames)
    for role in ROLES:
        table = frames[roles == role].reset_index(drop=True)
        if role == "test":
            table["unit"] = units(table, by_group=table.group.nunique() >= FEWEST_GROUPS)
        visible = boxes[boxes.image.isin(table.image)].reset_index(drop=True)
        replace(data, table=table.drop(columns=["split", "annotated"]), boxes=visible).save(stage.out / role)
    write_json(stage.out / "spec.json", _spec(stage, data, frames[roles == "labelled"], classes).model_dump())
    console.print("  frames: " + ", ".join(f"{(roles == role).sum()} {role}" for role in (*ROLES[::-1], UNUSED)))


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
