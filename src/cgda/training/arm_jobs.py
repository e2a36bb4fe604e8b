"""From an arm to the job that trains it."""

from cgda.config.schema import Config, Training
from cgda.experiment.arms import ARMS
from cgda.experiment.pools import Pools, joined
from cgda.registry import METHODS
from cgda.training.jobs import Job


def make_job(name: str, pools: Pools, config: Config, seed: int) -> Job | None:
    """The arm's job, or None if it needs a pool that does not exist."""
    arm = ARMS[name]
    settings, method = (config.train, arm.method)
    if name == "recommended":
        settings, method = config.recommended, config.recommended.method  # type: ignore[assignment]
    names = arm.unlabelled if METHODS[method].reads_unlabelled else ()
    labelled, unlabelled = joined(pools, arm.labelled), joined(pools, names)
    if labelled is None or (names and unlabelled is None):
        return None
    if names and not unlabelled:  # K = 0 is the supervised model, as in both papers' Figure 2
        method, unlabelled = "supervised", None
    training = Training(**settings.model_dump(include=set(Training.model_fields)))
    validation = pools["validation"]
    assert validation is not None
    return Job(method, training, config.losses, seed, labelled, unlabelled, validation)
