"""The control that each claim is measured against."""

from typing import NamedTuple


class Claim(NamedTuple):
    """A step of the method, and the pair of arms that differ by that step."""

    step: str
    arm: str
    control: str


CLAIMS = (
    Claim("Labelling the strong detections", "detector_labels", "baseline"),
    Claim("MixUp alone", "mixup", "detector_labels"),
    Claim("MixMatch on the unlabelled pool", "mixmatch", "detector_labels"),
    Claim("The unlabelled pool, beyond MixUp", "mixmatch", "mixup"),
    Claim("Adding guided synthetic images", "cgda", "mixmatch"),
    Claim("Guiding the generator by the hard set", "cgda", "unguided"),
    Claim("Generating, rather than using the hard images", "cgda", "real_hard"),
    Claim("Generating, rather than training on the reference labels", "cgda", "ref_all"),
    Claim("A second iteration", "cgda_iter2", "cgda"),
    Claim("Synthetic images as the only unlabelled data", "synthetic_only", "detector_labels"),
    Claim("Choosing hard rather than random reference samples", "ref_hard", "ref_random"),
    Claim("Adding the reference model's errors", "counterexample", "detector_labels"),
    Claim("Choosing BRACE-style rather than random reference samples", "brace", "ref_random"),
    Claim("Adding all the reference labels", "ref_all", "detector_labels"),
    Claim("Using reconstructions unlabelled rather than labelled", "recon_unlabelled", "recon_labelled"),
    Claim("Labelled synthetic images, rather than the reference labels", "cgda_labelled", "ref_all"),
    Claim("Guiding the labelled synthetic images by the hard set", "cgda_labelled", "unguided_labelled"),
    Claim("Generating labelled images, rather than repeating the hard ones", "cgda_labelled", "hard_repeated"),
    Claim("The papers' whole method", "cgda", "baseline"),
    Claim("The unlabelled images in the recommended recipe", "recommended", "recommended_labels_only"),
    Claim("The recommended recipe", "recommended", "baseline"),
    Claim("The recommended recipe, rather than the papers' method", "recommended", "cgda"),
)
