"""What the algorithm's steps train with."""

import torch

from cgda.config.schema import Config, Generator
from cgda.data.pools import Pool
from cgda.errors import CgdaError
from cgda.experiment.pools import Pools
from cgda.generators import fit_generator
from cgda.generators.base import ImageModel
from cgda.training.arm_jobs import make_job
from cgda.training.jobs import Trained, train


class Trainer:
    """Trains in memory. The pipeline's subclass also checkpoints, tracks and keeps what it trains."""

    def __init__(self, config: Config, device: torch.device) -> None:
        self.config, self.device = config, device

    def classifier(self, arm: str, pools: Pools) -> Trained:
        job = make_job(arm, pools, self.config, self.config.train.seeds[0])
        assert job is not None
        (trained,) = train([job], self.device, None, [None], arm)
        if trained.diverged:
            raise CgdaError(f"The loss of {arm} became NaN or infinite. Lower train.lr.")
        return trained

    def generator(self, name: str, model: ImageModel, pool: Pool, steps: int, settings: Generator) -> ImageModel:
        """Train the model in place, and return it."""
        fit_generator(model, pool, steps, settings, self.device, graphs=bool(self.config.graphs))
        return model
