"""Small pools for the tests of training."""

import torch

from cgda.doctor.toys import bars, toy_job, toy_learner
from cgda.training.jobs import train

__all__ = ["CPU", "bars", "same_weights", "toy_job", "toy_learner", "trained"]

CPU = torch.device("cpu")


def trained(job, checkpoints=None, log=None):
    return next(train([job], CPU, checkpoints, [log], "test"))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(one, other) for one, other in pairs)
