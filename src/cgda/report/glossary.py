"""What the arms and the terms of the experiment mean, for a reader who has not seen the papers."""

from typing import Any

from cgda.experiment import arms

ARMS = {
    "baseline": "A network trained on the labelled images alone. The others are measured against it.",
    "detector_labels": "The baseline, with the strong detections as further labelled images.",
    "mixup": "Like detector_labels, on blends of pairs of labelled images (MixUp).",
    "mixmatch": "Also learns from unlabelled images, by guessing their labels and blending them in (MixMatch).",
    "cgda": "The papers’ method, confidence-guided data augmentation: mixmatch with synthetic images added unlabelled.",
    "cgda_iter2": "cgda again, guided by what the last round found hard.",
    "unguided": "Like cgda, with synthetic images from before the generator was tuned on the hard set.",
    "synthetic_only": "Like cgda, with no real unlabelled images.",
    "real_hard": "Like cgda, with the real hard set in place of synthetic images.",
    "ref_random": "Like detector_labels, plus random reference images, as many as the hard set holds.",
    "ref_hard": "Like detector_labels, plus the hard set with its labels.",
    "counterexample": "Like detector_labels, plus the reference images that it got wrong.",
    "brace": "Like detector_labels, plus reference images that are typical yet confusable (after BRACE, 2021).",
    "ref_all": "Like detector_labels, plus every reference image with its label.",
    "recon_labelled": "Like detector_labels, plus the generator’s redrawings of the hard set, with their labels.",
    "recon_unlabelled": "The same redrawings, used as unlabelled images.",
    "cgda_labelled": "Like detector_labels, plus synthetic images that each take the class that they were drawn for.",
    "unguided_labelled": "Like cgda_labelled, from before the generator was tuned on the hard set.",
    "hard_repeated": "Like cgda_labelled, with the real hard set repeated in place of synthetic images.",
    "recommended": "This tool’s own recipe, with its own network. It learns from unlabelled images too, if it can.",
    "recommended_labels_only": "The same recipe without the unlabelled images.",
}
POOLS = {
    "ground_truth": "the labelled images",
    "d_l": "the labelled images with the strong detections",
    "d_u": "the unlabelled images",
    "synthetic": "synthetic images",
    "hard": "the hard set",
}
TERMS = {
    "Arm": "One way to train a model. Its control is the arm that lacks the one step in question.",
    "Seed": "A fresh run of training with other random numbers. Runs differ by luck alone.",
    "Crop": "An image, or one box of it, cut to the network’s size.",
    "Detections": (
        "Boxes that a detector found in the training frames. A strong one lies on a labelled box (the ground truth) "
        "and takes its label. The weak ones serve as unlabelled images."
    ),
    "Validation": "Labelled images kept aside to tune training. The test images tune nothing.",
    "Hard set": (
        "Of further labelled images kept aside, the reference images, those that a first network (the reference "
        "model) gets wrong or is unsure of."
    ),
    "Synthetic images": "Drawn by a generator: a network that learns the training images, then the hard set.",
}


def arm_meaning(arm: str, params: dict[str, Any]) -> str:
    described = f" Here it is {params['description']}." if params.get("description") else ""
    if params.get("cross_validated"):
        described += " It learns from every label outside the test set, and validates on parts of them in turn."
    name = "cgda_iter2" if arm.startswith("cgda_iter") and arm not in arms.ARMS else arm
    return (ARMS.get(name) or _from_row(arms.ARMS[name], params)) + described


def _from_row(arm: arms.Arm, params: dict[str, Any]) -> str:
    labelled, unlabelled = (
        " and ".join(POOLS.get(pool, f"the pool “{pool}”") for pool in pools)
        for pools in (arm.labelled, arm.unlabelled)
    )
    rest = f", and without labels on {unlabelled}" if unlabelled else ""
    return f"Trained by the method “{params.get('method', arm.method)}” on {labelled}{rest}."


def terms(whole_images: bool) -> dict[str, str]:
    unused = "These are boxes that a detector finds. Whole images have none."
    return TERMS | ({"Detections": unused} if whole_images else {})
