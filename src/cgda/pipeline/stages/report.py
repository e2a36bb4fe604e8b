from cgda.pipeline.layout import REPORTS
from cgda.pipeline.stage import Stage


def report(stage: Stage) -> None:
    (stage.staged(REPORTS / stage.fold) / "report.html").write_text("")


def summary(stage: Stage) -> None:
    (stage.staged(REPORTS) / "index.html").write_text("")
