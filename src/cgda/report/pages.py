"""The page of a fold and the page across folds. Each is one file, with no script."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cgda.arms import CLAIMS
from cgda.evaluation.metrics import METRICS
from cgda.report import tables, wording
from cgda.report.drawing import Picture
from cgda.report.evidence import Details, Evidence
from cgda.report.papers import paper_tables
from cgda.report.predictions import confusion, prediction_pictures, shown_arm
from cgda.report.quality import quality_pictures
from cgda.report.selection import confidence_picture, feature_pictures
from cgda.report.sheets import scene_pictures, sheet_pictures
from cgda.report.sweeps import sweep_pictures


class Setting(NamedTuple):
    """What the data is. `published` is `none`, or the papers' dataset that it is."""

    simulated: bool
    published: str


def draw(evidence: Evidence) -> dict[str, list[Picture]]:
    """The pictures, by their place on the page."""
    return {
        "sweeps": sweep_pictures(evidence.details),
        "predictions": prediction_pictures(evidence),
        "selection": [confidence_picture(evidence), *feature_pictures(evidence)],
        "scenes": scene_pictures(evidence.scenes),
        "sheets": sheet_pictures(evidence),
        "quality": quality_pictures(evidence.generated.quality) if evidence.generated else [],
    }


def fold_page(evidence: Evidence, pictures: dict[str, list[Picture]], setting: Setting) -> str:
    details, arm = evidence.details, shown_arm(evidence)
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
        classes=tables.class_table(details["classes"], arm, confusion(evidence.logits[arm], evidence.labels)),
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
