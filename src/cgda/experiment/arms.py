"""The arms of the experiment."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cgda.config.schema import Config


class Arm(NamedTuple):
    """One way to train: a method and the names of the pools that it reads."""

    stage: str
    method: str
    labelled: tuple[str, ...]
    unlabelled: tuple[str, ...] = ()


ARMS = {
    "baseline": Arm("supervised", "supervised", ("ground_truth",)),
    "detector_labels": Arm("supervised", "supervised", ("d_l",)),
    "mixup": Arm("controls", "mixup", ("d_l",)),
    "mixmatch": Arm("controls", "mixmatch", ("d_l",), ("d_u",)),
    "cgda": Arm("semi_supervised", "mixmatch", ("d_l",), ("d_u", "synthetic")),
    "cgda_iter2": Arm("iterations", "mixmatch", ("d_l",), ("d_u", "synthetic")),
    "unguided": Arm("semi_supervised", "mixmatch", ("d_l",), ("d_u", "unguided")),
    "synthetic_only": Arm("semi_supervised", "mixmatch", ("d_l",), ("synthetic",)),
    "real_hard": Arm("selections", "mixmatch", ("d_l",), ("d_u", "hard")),
    "ref_random": Arm("selections", "supervised", ("d_l", "random")),
    "ref_hard": Arm("selections", "supervised", ("d_l", "hard")),
    "counterexample": Arm("selections", "supervised", ("d_l", "errors")),
    "brace": Arm("selections", "supervised", ("d_l", "brace")),
    "ref_all": Arm("controls", "supervised", ("d_l", "reference")),
    "recon_labelled": Arm("reconstructions", "supervised", ("d_l", "reconstructions")),
    "recon_unlabelled": Arm("reconstructions", "mixmatch", ("d_l",), ("reconstructions",)),
    "cgda_labelled": Arm("conditional", "supervised", ("d_l", "guided")),
    "unguided_labelled": Arm("conditional", "supervised", ("d_l", "unguided")),
    "hard_repeated": Arm("conditional", "supervised", ("d_l", "repeated")),
    "recommended": Arm("recommended", "supervised", ("ground_truth", "validation", "reference"), ("d_u",)),
    "recommended_labels_only": Arm("labels_only", "supervised", ("ground_truth", "validation", "reference")),
}


RECIPE_ARMS = {"recommended", "recommended_labels_only"}


def arms_to_run(config: "Config") -> list[str]:
    """The arms asked for and those that they rest on, in the table's order."""
    arms = {"baseline", "detector_labels", *config.arms, config.deliver, *(["cgda"] if config.sweeps.choose else [])}
    if "recommended" in arms and (config.detector.model or config.detector.detections):
        arms.add("recommended_labels_only")  # which is ready before the detector starts
    if "cgda_iter2" in arms:
        arms.add("cgda")
    return [arm for arm in ARMS if arm in arms]
