"""The arms of the experiment."""

from collections.abc import Iterable
from typing import NamedTuple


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
    "recommended_labels_only": Arm("recommended", "supervised", ("ground_truth", "validation", "reference")),
}


def arms_to_run(asked: Iterable[str]) -> list[str]:
    """The arms asked for and those that they rest on, in the table's order."""
    arms = {"baseline", "detector_labels", *asked}
    if "cgda_iter2" in arms:
        arms.add("cgda")
    return [arm for arm in ARMS if arm in arms]
