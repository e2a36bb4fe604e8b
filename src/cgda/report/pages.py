"""The page of a fold, the page across folds and the page of `cgda evaluate`. Each is one file that fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cgda.config.schema import Config
from cgda.evaluation.metrics import METRICS
from cgda.evaluation.predictions import Predictions
from cgda.experiment.claims import CLAIMS
from cgda.report import glossary, sentences, tables, wording
from cgda.report.evidence import Picture
from cgda.report.papers import paper_tables
from cgda.report.wording import Details, Scores

Pictures = dict[str, list[Picture]]  # by their place on the page


class Setting(NamedTuple):
    """What the data is. `published` is `none`, or the papers' dataset that it is."""

    simulated: bool
    published: str

    @classmethod
    def of(cls, config: Config) -> "Setting":
        return cls(config.data.path is None and config.source.name == "demo", config.report.published)


def evaluation_page(subject: str, scores: Scores, predictions: Predictions, pictures: Pictures) -> str:
    return _render("evaluation.html", subject=subject, scores=scores, predictions=predictions, pictures=pictures)


def fold_page(details: Details, predictions: Predictions | None, pictures: Pictures, setting: Setting) -> str:
    """`predictions` are the delivered model's."""
    claims = wording.claims(details)
    extents = [abs(value) for claim in claims for value in (claim["difference"], *(claim["interval"] or ()))]
    return _render(
        "fold.html",
        **_experiment([details], setting),
        details=details,
        scores=sentences.model_scores(details),
        predictions=predictions,
        claims=claims,
        reach=max(extents, default=0) or 1,
        pictures=pictures,
    )


def summary_page(folds: Sequence[Details], missing: Sequence[str], setting: Setting) -> str:
    """`missing` names the folds that have no results yet."""
    by_fold = [{claim["step"]: claim for claim in wording.claims(fold)} for fold in folds]
    steps = [(claim, [found.get(claim.step) for found in by_fold]) for claim in CLAIMS]
    return _render(
        "summary.html",
        **_experiment(folds, setting),
        missing=missing,
        steps=[(claim, results) for claim, results in steps if any(results)],
    )


def _experiment(folds: Sequence[Details], setting: Setting) -> dict[str, Any]:
    papers = paper_tables(folds, setting.published)
    return {"folds": folds, "setting": setting, "metric": wording.headline(folds[0]), "papers": papers}


def _render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("cgda.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"say": wording, "sentences": sentences, "tables": tables, "glossary": glossary}
    environment.globals["METRICS"] = METRICS
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template(template).render(content)
