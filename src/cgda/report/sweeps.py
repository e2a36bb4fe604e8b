"""A curve for each sweep of each arm."""

from typing import Any

from matplotlib.axes import Axes

from cgda.evaluation.metrics import merit
from cgda.report import wording
from cgda.report.drawing import BLUE, GREY, INK, ORANGE, RED, chart
from cgda.report.evidence import Picture
from cgda.report.wording import Details

Point = dict[str, Any]
SYMBOLS = {"k": "K", "gamma": "γ", "beta": "β"}
MEANINGS = {"k": "synthetic images", "gamma": "confidence threshold", "beta": "weight of the unlabelled loss"}


def sweep_pictures(details: Details) -> list[Picture]:
    metric, pictures = wording.headline(details), []
    for sweep, symbol in SYMBOLS.items():
        for arm, curve in details["sweeps"].get(sweep, {}).items():
            caption = "Every run collapsed or diverged."
            if best := preferred(curve):
                caption = (
                    f"Validation AUC prefers {symbol} = {_setting(best)}, where the test "
                    f"{wording.METRIC_NAMES[metric]} is {wording.score(best[metric], metric)}. "
                    "Look for a steady trend in both curves; a lone peak is often luck."
                )
            png = chart(_curve, curve, sweep, metric, details["arms"]["baseline"][metric])
            pictures.append(Picture(f"sweep_{sweep}_{arm}", f"{symbol} ({MEANINGS[sweep]}) for {arm}", caption, png))
    return pictures


def preferred(curve: list[Point]) -> Point | None:
    """The best on validation, of the points that have a sound run."""

    def validation(point: Point) -> tuple[float, float]:
        return merit({name: point[f"validation_{name}"] for name in ("auc", "log_loss")})

    return max((point for point in curve if len(point["faults"]) < len(point["by_seed"])), key=validation, default=None)


def _setting(point: Point) -> str:
    value = point["value"]
    if point["setting"] == "fence":
        return f"fence {wording.number(value, '.4g')}"
    return wording.number(value, ",.0f" if value >= 1000 else ".5g")


def _curve(axes: Axes, curve: list[Point], sweep: str, metric: str, baseline: float) -> None:
    unit = 1 if metric == "auc" else 100
    test, validation = ([unit * point[name] for point in curve] for name in (metric, f"validation_{metric}"))
    axes.plot(test, "o-", color=BLUE, label="test")
    axes.plot(validation, "s--", color=ORANGE, label="validation")
    axes.axhline(unit * baseline, color=GREY, linestyle=":", label="baseline, test")
    seeds = [(place, unit * seed[metric]) for place, point in enumerate(curve) for seed in point["by_seed"]]
    if len(seeds) > len(curve):
        axes.plot(*zip(*seeds, strict=True), "_", color=BLUE, label="each seed, test")
    if best := preferred(curve):
        place = curve.index(best)
        axes.plot(place, validation[place], "o", ms=13, mfc="none", color=INK, label="validation’s choice")
    if faulty := [place for place, point in enumerate(curve) if point["faults"]]:
        axes.plot(faulty, [test[place] for place in faulty], "x", ms=11, color=RED, label="collapsed or diverged")
    labels = [_setting(point).replace(" ", "\n") + ("\n(own)" if point.get("own") else "") for point in curve]
    axes.set_xticks(range(len(curve)), labels, rotation=45 if len(curve) > 6 else 0)
    axes.set(xlabel=f"{SYMBOLS[sweep]}, {MEANINGS[sweep]}", ylabel="AUC" if metric == "auc" else "accuracy, %")
    axes.margins(0.08, 0.12)
