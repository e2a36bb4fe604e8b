"""Results and evidence with known answers, scored by the real evaluation."""

import re
from html import unescape

import numpy as np
import pandas as pd

from cgda.data.pools import CropSpec, Pool
from cgda.evaluation.metrics import score
from cgda.evaluation.predictions import Predictions
from cgda.evaluation.results import Outcome, arm_figures, compare
from cgda.report.evidence import Evidence
from cgda.report.tables import POOLS

SKILLS = {"baseline": 0.5, "detector_labels": 0.5, "mixmatch": 6.0, "cgda": 1.5}


def results(skills=SKILLS, classes=("car", "bicycle"), crops=200, seeds=1, faults=None, **changes):
    """Details, logits and labels. Arms of the same skill make the same predictions."""
    labels = np.arange(crops) % len(classes)
    noise = np.random.default_rng(0).normal(size=(crops, len(classes)))
    logits = {arm: noise + skill * np.eye(len(classes))[labels] for arm, skill in skills.items()}
    arms = {
        arm: [Outcome(score(each, labels), (faults or {}).get(arm), each, labels)] * seeds
        for arm, each in logits.items()
    }
    figures = arm_figures(arms, np.arange(crops) // 2)
    best = max(skills, key=skills.get)
    details = {
        "fold": "med",
        "delivered": best,
        "model": predictions(classes, logits[best], labels).scores() | {"single_objects": []},
        "detection": None,
        "delivered_model": {"seed": 0, "description": "a network", "labelled": 40, "unlabelled": 1200, "synthetic": 0},
        "classes": list(classes),
        "whole_images": False,
        "arms": {arm: each | {"params": {"backbone": "small", "steps": 10}} for arm, each in figures.items()},
        **compare(arms, np.arange(crops) // 2, np.ones(crops, bool)),
        "sweeps": {},
        "pools": dict.fromkeys(POOLS, 7) | {"test": crops},
        "skipped": {},
    }
    return details | changes, logits, labels


def predictions(classes, logits, labels, clean=True):
    frames = np.arange(len(labels)) // 2
    boxes = {"xmin": 2.0, "ymin": 4.0, "xmax": 10.0, "ymax": 12.0}
    items = {"image": [f"{frame}.png" for frame in frames], **boxes, "label": labels, "unit": frames, "clean": clean}
    return Predictions(tuple(classes), pd.DataFrame(items), logits)


def point(setting, auc, validation, faults=(), value=None):
    test = {"auc": auc, "accuracy": auc}
    checked = {"validation_auc": validation, "validation_accuracy": validation, "validation_log_loss": 0.5}
    place = {"setting": setting, "value": setting if value is None else value}
    return place | test | checked | {"by_seed": [test], "faults": list(faults)}


def pool(images, source="ground_truth", classes=("car", "bicycle")):
    spec = CropSpec(classes=classes, channels=images.shape[1], size=images.shape[2])
    return Pool.of(spec, images, source, np.arange(len(images)) % len(classes))


def noise(count, seed=0, channels=1):
    return np.random.default_rng(seed).integers(0, 256, (count, channels, 16, 16), np.uint8)


def evidence(details, logits, labels, **changes):
    rng = np.random.default_rng(0)
    parts = {
        "reference": pd.DataFrame({"top_probability": 1 - rng.random(300) ** 6 / 2, "error": np.arange(300) < 3}),
        "gamma": 0.9,
        "features": {"labelled": rng.normal(size=(12, 4))},
        "feature_labels": labels[:12],
        "scenes": [],
        "hard": pool(noise(3)),
        "generated": None,
        "reconstructions": None,
    }
    return Evidence(details, logits, labels, **parts | changes)


def words(page):
    """What a reader sees."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())
