"""Reading the dataset once: its frames with their ranges, and its boxes with their classes."""

import pandas as pd

from cgda.data.check import check, describe
from cgda.data.labels import assign_ranges, known_ranges, map_classes
from cgda.data.readers import read_annotations_for, read_dataset, read_unlabelled
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import EXTRA, dataset_path, user_path
from cgda.progress import console
from cgda.storage import write_json


def dataset(stage: Stage) -> None:
    settings, path = stage.config.data, dataset_path(stage.config)
    found = read_dataset(path, settings.test_split, ask=not settings.range_pattern)  # folders may then be ranges
    report = check(found)
    frames = found.frames.assign(group=assign_ranges(found.frames, settings.range_pattern, settings.ranges))
    if settings.unlabelled:
        extra = read_unlabelled(user_path(settings.unlabelled))
        groups = known_ranges(extra.frames.image, settings.range_pattern, settings.ranges, frames.group)
        frames = pd.concat(
            [frames, extra.frames.assign(image=EXTRA + extra.frames.image, group=groups)], ignore_index=True
        )
        report["problems"] += [problem.as_dict(EXTRA) for problem in extra.problems]
    console.print(describe(report))
    write_json(stage.out / "check.json", report)

    boxes = map_classes(found.boxes, settings.classes, settings.exclude)
    Frames(frames, boxes, found.whole_images).save(stage.out)

    # Kept apart from the dataset's own labels, so that adding them leaves the draw as it was.
    corrected, corrections = set(), boxes[:0]
    for file in settings.corrections:
        images, new = read_annotations_for(user_path(file), frames)
        own_names = {name: (name, *settings.classes.get(name, ())) for name in {*boxes.label, *settings.classes}}
        new = map_classes(new, own_names, settings.exclude)
        corrections = pd.concat([corrections[~corrections.image.isin(images)], new], ignore_index=True)
        corrected |= set(images)
    Frames(frames[frames.image.isin(corrected)], corrections, found.whole_images).save(stage.out / "corrections")
