"""Making MLflow show every result, whether its stage ran just now or DVC found it cached."""

from cgda.pipeline.dvc.declarations import declarations
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import REPORTS, WORK
from cgda.pipeline.records import read_records
from cgda.pipeline.tracking import Tracker
from cgda.pipeline.tracking.receipt import RECEIPT, store_state
from cgda.pipeline.tracking.results import publish_fold
from cgda.storage import write_json


def publish(stage: Stage) -> None:
    for fold in [stage.fold] if stage.fold else stage.config.folds:
        tracker = Tracker(fold)
        records = [record for name in declarations() for record in read_records(WORK / name / fold)]
        # The page across folds is up to date only when every fold is.
        pages = [REPORTS / fold / "report.html", *([] if stage.fold else [REPORTS / "index.html"])]
        with tracker.tolerant():
            publish_fold(tracker, records, pages, stage.config.tracking.remote_images)
        if tracker.broken:
            break
    complete = not tracker.broken and not stage.fold
    write_json(stage.staged(RECEIPT.parent) / RECEIPT.name, store_state(stage.config) if complete else None)
