"""The generators, and training one."""

from pathlib import Path

import torch

from cgda.config.schema import Generator
from cgda.data.pools import CropSpec, Pool
from cgda.errors import CgdaError
from cgda.generators.base import GeneratorLearner, ImageModel
from cgda.registry import GENERATORS
from cgda.training.devices import out_of_memory_as
from cgda.training.loop import History, Log, Run, complete
from cgda.training.updates import seeded


def new_generator(settings: Generator, spec: CropSpec) -> ImageModel:
    with seeded(settings.seed):
        return GENERATORS[settings.kind](spec, settings.width)


def fit_generator(
    model: ImageModel,
    pool: Pool,
    steps: int,
    settings: Generator,
    device: torch.device,
    checkpoint: Path | None = None,
    log: Log | None = None,
    graphs: bool = True,
) -> History:
    """Train the model in place, from whatever weights it has."""
    with out_of_memory_as("generator.batch or generator.width"):
        run = Run(GeneratorLearner(model, pool, steps, settings, device), checkpoint, log, graphs)
        complete([run], settings.kind)
    if run.diverged:
        raise CgdaError(f"The {settings.kind} diverged at step {run.done}. Change generator.seed or generator.kind.")
    return run.history
