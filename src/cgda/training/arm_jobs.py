"""From an arm to the job that trains it."""

from cgda.config.schema import Config, Losses, Training
from cgda.experiment.arms import ARMS
from cgda.experiment.pools import Pools, joined
from cgda.registry import METHODS
from cgda.training.jobs import Job


def make_job(name: str, pools: Pools, config: Config, seed: int) -> Job | None:
    """The arm's job, or None if it needs a pool that does not exist."""
    arm = ARMS[name]
    settings, method = config.train, config.losses.method if arm.method == "mixmatch" else arm.method
    names = arm.unlabelled if METHODS[method].reads_unlabelled else ()
    labelled, unlabelled = joined(pools, arm.labelled), joined(pools, names)
    if labelled is None or (names and unlabelled is None):
        return None
    if names and not unlabelled:  # K = 0 is the supervised model, as in both papers' Figure 2
        method, unlabelled = "supervised", None
    training = Training(**settings.model_dump(include=set(Training.model_fields)))
    validation = pools["validation"]
    assert validation is not None
    losses = Losses() if method == "supervised" else config.losses  # which then cannot make it run again
    return Job(method, training, losses, seed, labelled, unlabelled, validation, graphs=bool(config.graphs))
