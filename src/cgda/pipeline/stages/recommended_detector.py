"""The delivered detector. It learns from every annotated frame outside the test set."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cgda.detection.sizes import sizes_for
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, annotated_frames, read_spec
from cgda.pipeline.layout import detections_path, user_path
from cgda.pipeline.searching import listed_in, save_detections, search, tracked, with_boxes
from cgda.progress import console
from cgda.recipe.clutter import examples_of, frames_to_judge, held_out_frames
from cgda.recipe.limits import unlabelled_limit, uses_pretrained_detector
from cgda.storage import write_json

PRETRAINED = {"batch": 8, "lr": 0.004}
LATER_STEPS, LATER_LR = 1 / 3, 0.5  # shares, for when the held-out frames join
OBJECTS_PER_CROP = 1.5  # that the searched frames should hold


def recommended_detector(stage: Stage) -> None:
    partition, found = stage.input("partition"), None
    annotated, bare = annotated_frames(partition), Frames.load(partition / "unlabelled").table
    if annotated.whole_images:
        return
    if file := detections_path(stage.config, stage.fold):
        found, _ = listed_in(stage, file, bare)
    elif stage.config.detector.model:
        _fit(stage, annotated, stage.config.detector.model)
        crops = unlabelled_limit(stage.config.recommended, len(read_spec(partition).classes))
        count = math.ceil(OBJECTS_PER_CROP * crops * len(annotated.table) / len(annotated.boxes))
        names = bare.image.sample(min(count, len(bare)), random_state=0).tolist()
        found = search(stage, stage.out / "model", annotated, names)
    save_detections(stage, found)


def _fit(stage: Stage, annotated: Frames, model: str) -> None:
    """Also saves what it found in annotated frames before it had seen them all, from which clutter is learnt."""
    from cgda.detection.yolo import fit_detector

    seed, (network, backbone, steps, options) = stage.config.detector.seed, _start(stage, annotated, model)
    names, later = annotated.table.image, math.floor(LATER_STEPS * steps)
    held = held_out_frames(annotated.table, annotated.boxes, seed) if steps else np.ones(len(names), bool)
    facts = {"backbone": backbone, "steps": steps, **options, "labelled": len(annotated.boxes)}
    with tracked(stage, facts) as on_loss:

        def train(frames: pd.Series, done: int, steps: int, **changes: Any) -> None:
            fit_detector(
                with_boxes(stage, annotated, frames.tolist()),
                model=network,
                steps=steps,
                seed=seed + done,
                device=stage.device,
                out=stage.out / "model",
                scratch=stage.checkpoints / str(done),
                on_loss=lambda step, losses: on_loss(done + step, losses),
                **options | changes,
            )

        train(names[~held], 0, steps - later)
        judged, others = (frames_to_judge(names[part], annotated.boxes) for part in (held, ~held))
        found = search(stage, stage.out / "model", annotated, [*judged, *others], distinct=True)
        train(names, steps - later, later, lr=LATER_LR * options["lr"])
    examples = examples_of(found.assign(held_out=found.image.isin(judged)), annotated.boxes)
    examples.to_parquet(stage.out / "examples.parquet", index=False)
    write_json(
        stage.out / "held_out.json", {"frames": len(judged), "objects": int(annotated.boxes.image.isin(judged).sum())}
    )


def _start(stage: Stage, annotated: Frames, model: str) -> tuple[Any, str, int, dict[str, Any]]:
    """The network, its name, its steps and its other settings."""
    from cgda.detection.yolo.pretrained import pretrained_detector
    from cgda.detection.yolo.training import named_network

    settings, recipe = stage.config.detector, stage.config.recommended
    weights = uses_pretrained_detector(stage.config) and recipe.weights
    if weights and (network := pretrained_detector(recipe.backbone, weights, settings.seed)):
        size, window = sizes_for(annotated.boxes, annotated.table)
        return network, recipe.backbone, settings.pretrained_steps, PRETRAINED | {"size": size, "window": window}
    if weights:
        console.print(f"  {recipe.backbone} has no maps at three scales, so this detector is {model}, from scratch")
    named = named_network(str(user_path(model)), settings.steps, settings.size, settings.seed)
    return named, model, settings.steps, settings.model_dump(include={"batch", "size", "lr"})
