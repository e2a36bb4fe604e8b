"""Writing the page of a fold, and the page across folds."""

from itertools import chain

from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import REPORTS, WORK
from cgda.report.pages import Setting, fold_page, summary_page
from cgda.storage import read_json, write_json, write_text


def report(stage: Stage) -> None:
    # These load torch and matplotlib, which the summary can do without.
    from cgda.pipeline.evidence import delivered_model, gather
    from cgda.report.gallery import draw

    evidence, folder = gather(stage), REPORTS / stage.fold
    predictions, pictures = delivered_model(stage, evidence)
    pictures |= draw(evidence)
    for picture in chain(*(each for place, each in pictures.items() if place != "mistakes")):  # those need captions
        (stage.staged(folder / "figures") / f"{picture.name}.png").write_bytes(picture.png)
    write_json(
        stage.staged(folder) / "samples.json", evidence.generated.quality.numbers() if evidence.generated else {}
    )
    page = fold_page(evidence.details, predictions, pictures, Setting.of(stage.config))
    write_text(stage.staged(folder) / "report.html", page)


def summary(stage: Stage) -> None:
    files = {fold: WORK / "evaluate" / fold / "details.json" for fold in stage.config.folds}
    found = {fold: read_json(file) for fold, file in files.items() if file.exists()}
    folds = {fold: details for fold, details in found.items() if "model" in details}  # an earlier cgda's must run again
    if not folds:
        raise CgdaError("No fold of params.yaml has been evaluated, so there is nothing to summarise. Run `cgda run`.")
    missing = [fold for fold in files if fold not in folds]
    write_text(stage.staged(REPORTS) / "index.html", summary_page([*folds.values()], missing, Setting.of(stage.config)))
