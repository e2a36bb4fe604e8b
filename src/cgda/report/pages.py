"""The page of a fold and the page across folds. Each is one file, with no script."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cgda.evaluation.metrics import METRICS
from cgda.experiment.claims import CLAIMS
from cgda.report import tables, wording
from cgda.report.evidence import Details, Evidence, Picture
from cgda.report.papers import paper_tables


class Setting(NamedTuple):
    """What the data is. `published` is `none`, or the papers' dataset that it is."""

    simulated: bool
    published: str


def fold_page(evidence: Evidence, pictures: dict[str, list[Picture]], setting: Setting) -> str:
    details, arm = evidence.details, evidence.shown_arm
    claims = wording.claims(details)
    extents = [abs(value) for claim in claims for value in (claim["difference"], *(claim["interval"] or ()))]
    return _render(
        "fold.html",
        [details],
        setting,
        details=details,
        claims=claims,
        reach=max(extents, default=0) or 1,
        arms=tables.arm_table(details),
        classes=tables.class_table(details["classes"], arm, evidence.confusion(arm)),
        pictures=pictures,
    )


def summary_page(folds: Sequence[Details], missing: Sequence[str], setting: Setting) -> str:
    """`missing` names the folds that have no results yet."""
    by_fold = [{claim["step"]: claim for claim in wording.claims(fold)} for fold in folds]
    steps = [(claim, [found.get(claim.step) for found in by_fold]) for claim in CLAIMS]
    return _render(
        "summary.html",
        folds,
        setting,
        missing=missing,
        steps=[(claim, results) for claim, results in steps if any(results)],
        arms=[tables.arms_across(folds, metric) for metric in METRICS],
    )


def _render(template: str, folds: Sequence[Details], setting: Setting, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("cgda.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"say": wording, "METRICS": METRICS}
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template(template).render(
        folds=folds,
        setting=setting,
        metric=wording.headline(folds[0]),
        papers=paper_tables(folds, setting.published),
        pools=tables.pool_table(folds),
        **content,
    )
