"""Telling the user which weights a run will download."""

from pathlib import Path

from cgda.config.schema import Config
from cgda.experiment.arms import RECIPE_ARMS
from cgda.recipe.limits import frozen_weights


def weights_to_download(config: Config, workspace: Path) -> list[str]:
    """A sentence for each section that names weights on a hub."""
    named = {"train": [config.train.weights]}
    if RECIPE_ARMS & {*config.arms, config.deliver}:
        named["recommended"] = [config.recommended.weights, *frozen_weights(config.recommended)]
    return [
        f"The first run downloads {', '.join(absent)} from huggingface.co. "
        f"To stay offline, add --set {section}.weights=FILE, or =null to train from scratch."
        for section, names in named.items()
        if (absent := [name for name in names if name and not (workspace / Path(name).expanduser()).exists()])
    ]
