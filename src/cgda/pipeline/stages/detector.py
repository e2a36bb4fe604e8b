"""The papers' detector: fitted on the labelled training frames, and run over all the training frames."""

import pandas as pd

from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import detections_path, user_path
from cgda.pipeline.searching import listed_in, save_detections, search, tracked, with_boxes
from cgda.progress import console


def detector(stage: Stage) -> None:
    labelled, settings = Frames.load(stage.input("partition", "labelled")), stage.config.detector
    if labelled.whole_images or settings.model is None:
        return
    from cgda.detection.yolo import fit_detector

    options = settings.model_dump(include={"steps", "batch", "size", "lr"})
    with tracked(stage, {"backbone": settings.model, **options, "labelled": len(labelled.boxes)}) as on_loss:
        fit_detector(
            with_boxes(stage, labelled, labelled.table.image.tolist()),
            model=str(user_path(settings.model)),
            seed=settings.seed,
            device=stage.device,
            out=stage.out / "model",
            scratch=stage.checkpoints,
            on_loss=on_loss,
            **options,
        )


def detections(stage: Stage) -> None:
    parts = [Frames.load(stage.input("partition", role)) for role in ("labelled", "unlabelled")]
    model, training, found = stage.input("detector") / "model", pd.concat([part.table for part in parts]), None
    if file := detections_path(stage.config, stage.fold):
        found, left_out = listed_in(stage, file, training)
        if left_out:
            console.print(
                f"  {left_out} detections are under detector.floor, empty, or not in a training frame; left out"
            )
    elif model.is_dir():
        found = search(stage, model, parts[0], training.image.tolist())
    save_detections(stage, found)
