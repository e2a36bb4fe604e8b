"""`cgda init --minutes`: the most thorough settings that fit the time."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cgda.config import params
from cgda.config.profiles import Changes
from cgda.config.recipe import Recommended
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.recipe.limits import FEWEST_LABELS, frozen_weights, unlabelled_limit, uses_pretrained_detector
from cgda.workspace.durations import Amounts, amounts_of, machine_speed, seconds

USED = 0.9  # of the time; the rest is for the estimate's error
STEPS = ("train.steps", "recommended.steps", "generator.pretrain_steps", "generator.finetune_steps")
DETECTOR_STEPS = ("detector.steps", "detector.pretrained_steps")


def fitted_to_minutes(
    config: Config, workspace: Path, minutes: float | None, chosen: Collection[str] = ()
) -> tuple[Changes, str]:
    """The changes, none without `minutes`, and a sentence on how long the run takes. `chosen` keys stay as they are."""
    if minutes is not None and not 0 < minutes < float("inf"):
        raise CgdaError("--minutes must be a number above 0.")
    amounts, speed = amounts_of(config, workspace), machine_speed(config)
    changes, needed = within(config, amounts, speed, minutes, chosen)
    folds = f" for its {len(config.folds)} folds" if len(config.folds) > 1 else ""
    sentence = f"The run should take about {_in_words(needed)} on this machine{folds}, besides downloads."
    if minutes is None:
        return changes, f"{sentence} `cgda init --minutes N` sizes it."
    return changes, sentence + (f" It cannot be cut to {minutes:g}." if needed > 60 * minutes else "")


def within(
    config: Config, amounts: Amounts, speed: tuple[float, float], minutes: float | None, chosen: Collection[str] = ()
) -> tuple[Changes, float]:
    """The first settings that fit, or else the quickest, with their seconds."""
    for effort in _efforts(config, amounts) if minutes else [{}]:
        changes = {key: value for key, value in effort.items() if key not in chosen}
        needed = seconds(params.configure(config.model_dump(), changes), amounts, speed)
        if needed <= USED * 60 * (minutes or 0):
            break
    return changes, needed


def _efforts(config: Config, amounts: Amounts) -> Iterator[Changes]:
    """From more work than the defaults down to the least. What adds least to the delivered model goes first."""
    values, recipe = dict(params.flatten(config.model_dump())), config.recommended
    unlabelled, frozen = unlabelled_limit(recipe, amounts.classes), list(frozen_weights(recipe))
    for factor in (8, 4, 2):
        yield {key: factor * values[key] for key in (*STEPS, *DETECTOR_STEPS)} | {
            "recommended.unlabelled": factor * unlabelled
        }
    yield {}
    cuts: Changes = {}

    def at_most(limits: dict[str, float]) -> Changes:
        cuts.update({key: round(limit) for key, limit in limits.items() if limit < cuts.get(key, values[key])})
        return dict(cuts)

    values["recommended.unlabelled"] = unlabelled
    if config.deliver not in ("auto", "recommended") or "recommended" not in config.arms:
        for share in (2, 4, 8, 16, 32):
            yield at_most({key: max(20, values[key] / share) for key in (*STEPS, *DETECTOR_STEPS)})
        return
    cuts |= {"arms": ["recommended"], "sweeps.k": [], "sweeps.gamma": [], "sweeps.beta": []}
    cuts |= {} if config.train.weights else {"train.backbone": "small"}
    # The papers' detector then serves only their first two arms. Another backbone may turn out to need its keys.
    if uses_pretrained_detector(config) and recipe.backbone == Recommended().backbone:
        at_most({"detector.steps": 50, "detector.batch": 4, "detector.size": 128})
    yield at_most({"train.steps": 200, "train.batch": 32})
    yield at_most({"recommended.steps": 1000, "recommended.batch": 32, "recommended.frozen_size": 128})
    yield at_most({"detector.steps": 600, "detector.batch": 8, "detector.size": 416, "recommended.steps": 500})
    # Many boxes mostly end with the fine-tuned network anyway, and a frame holds too many for the frozen ones.
    is_tuned = not amounts.whole_images and amounts.labelled >= FEWEST_LABELS and recipe.choose == "auto"
    cuts |= {"recommended.choose": "tuned"} if is_tuned else {}
    yield at_most({"detector.pretrained_steps": 600})
    yield at_most({"recommended.unlabelled": max(1000, unlabelled / 2), "recommended.size": 64})
    for networks in (2, 1):
        cuts |= {"recommended.frozen": frozen[:networks]} if len(frozen) > networks else {}
        yield at_most(
            {"recommended.steps": 120 * networks, "train.steps": 50} | dict.fromkeys(DETECTOR_STEPS, 200 * networks)
        )
    yield at_most({"recommended.unlabelled": 1000, "recommended.frozen_views": 400, "detector.size": 320})
    cuts |= {"recommended.choose": "frozen"} if frozen and recipe.choose == "auto" and not is_tuned else {}
    for crops in (1000, 500, 250, 100, 0):
        yield at_most({"recommended.unlabelled": crops, "recommended.frozen_views": crops / 2})
    yield at_most({"detector.steps": 100, "detector.batch": 4, "detector.size": 256, "detector.pretrained_steps": 150})


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.0f} hours"
