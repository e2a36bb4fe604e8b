"""The recommended model on few-label tasks, beside itself without unlabelled images and beside a linear probe.

    python benchmarks/few_labels.py --solar FOLDER --cifar FOLDER --draws 8 9 10

Each result is appended to --out as it ends, and a run skips what is there. Then it prints each task's means.
Times are CPU seconds of the fit, in which cached features count for what they first cost. For boxes, the
default's time includes the fit without unlabelled images, which is then reused.
"""

import argparse
import json
import time
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
import torch
from feature_cache import FeatureCache
from sklearn.linear_model import LogisticRegression

from cgda.config import params
from cgda.config.profiles import HIT_UAV
from cgda.config.schema import Config
from cgda.evaluation.calibration import calibration_error
from cgda.evaluation.metrics import score
from cgda.recipe.features import frozen_encoder
from cgda.recipe.fit import fit_recipe
from cgda.training.devices import resolve_device

DATASETS = {
    "solar": "InfraredSolarModules: the folder with module_metadata.json",
    "cifar": "CIFAR-100: the folder with train/CLASS/ and test/CLASS/",
    "fashion": "Fashion-MNIST: the folder with t10k-images-idx3-ubyte.gz",
    "steel": "NEU surface defects: the folder with crazing_1.jpg",
    "hit_uav": "HIT-UAV: its normal_xml folder",
}
PROBE = "timm/vit_small_patch14_dinov2.lvd142m"


@lru_cache(maxsize=1)
def on_labels(labelled, settings, seed, cache):
    config = Config.model_validate_json(settings)
    return fit_recipe(labelled, labelled[:0], config, seed, resolve_device(config.device), encode=cache)


def recipe(task, config, seed, cache, with_unlabelled=True):
    """A function from a pool to its logits, and facts about the model. Boxes go on from the fit on their labels."""
    device, is_boxes = resolve_device(config.device), task.labelled.spec.frame_side
    fitted = (
        on_labels(task.labelled, config.model_dump_json(), seed, cache) if is_boxes or not with_unlabelled else None
    )
    if with_unlabelled:
        fitted = fit_recipe(task.labelled, task.unlabelled, config, seed, device, encode=cache, earlier=fitted)
    classifier = fitted.classifier.to(device)
    facts = {name: value for name, value in fitted.facts.items() if name != "description"}
    return partial(cached_logits, classifier, cache), facts, classifier


def cached_logits(classifier, cache, pool):
    network, description = classifier.network, classifier.description
    if description.views > 1 or not any(spec.layers for spec in description.encoders):
        return classifier.logits(pool)
    parts = [(cache if encoder.spec.layers else cache.uncached)(encoder, pool) for encoder in network.encoders]
    features = torch.from_numpy(np.concatenate(parts, 1)).to(network.head.weight)
    return network.head(features).cpu().numpy() / description.temperature


def probe(task, config, seed, cache):
    """Frozen DINOv2-small at 112 pixels, and logistic regression with C = 0.1 on its class token."""
    encoder = frozen_encoder(PROBE, 128).to(resolve_device(config.device))

    def tokens(pool):
        return cache(encoder, pool)[:, -encoder.widths[-1] :].astype(np.float32)

    head = LogisticRegression(C=0.1, max_iter=1000, class_weight="balanced").fit(
        tokens(task.labelled), task.labelled.labels
    )
    return lambda pool: np.log(head.predict_proba(tokens(pool)).clip(1e-30)), {}, None


VARIANTS = {"default": recipe, "labels_only": partial(recipe, with_unlabelled=False), "probe": probe}


def parser(description):
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, meaning in DATASETS.items():
        options.add_argument(f"--{name.replace('_', '-')}", type=Path, help=meaning)
    options.add_argument("--detections", help="HIT-UAV's, as CSV or parquet; {fold} stands for the fold")
    options.add_argument("--folds", nargs="+", default=["low", "med", "high"], help="of HIT-UAV")
    options.add_argument("--draws", nargs="+", type=int, default=[8, 9, 10])
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for cgda run")
    options.add_argument("--cache", type=Path, default=Path("features.db"))
    return options


def named_tasks(options):
    """Each task's name, and a function from a draw and the recipe's settings to it."""
    for name in DATASETS:
        if (folder := getattr(options, name)) and name == "hit_uav":
            for fold in options.folds:
                yield f"hit-uav {fold}", partial(tasks.hit_uav, folder, fold=fold, detections=options.detections)
        elif folder:
            yield name, partial(getattr(tasks, name), folder)


def measure(variant, task, config, seed, cache):
    began, cache.saved_seconds = time.process_time(), 0.0
    predict, facts, classifier = VARIANTS[variant](task, config, seed, cache)
    seconds = time.process_time() - began + cache.saved_seconds
    logits, labels = predict(task.test), task.test.labels
    scores = score(logits, labels) | {"calibration_error": calibration_error(logits, labels)}
    if task.bare and variant == "default":
        scores |= {f"bare_{name}": value for name, value in score(predict(task.bare), labels).items()}
    return scores | {"cpu_seconds": seconds} | facts, classifier


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments.add_argument("--out", type=Path, default=Path("few_labels.jsonl"))
    arguments.add_argument("--models", type=Path, help="a folder to save the default's models in")
    options = arguments.parse_args()
    changes, cache = params.parse_settings(options.set), FeatureCache(options.cache)
    rows = list(map(json.loads, options.out.read_text().splitlines())) if options.out.exists() else []
    for name, draw_task in named_tasks(options):
        config = params.configure(HIT_UAV if name.startswith("hit-uav") else {}, changes)
        for draw in options.draws:
            task = None
            for variant in options.variants:
                key = {"task": name, "draw": draw, "variant": variant, "settings": " ".join(options.set)}
                if any(key.items() <= row.items() for row in rows):
                    continue
                task = task or draw_task(draw, config.recommended)
                result, classifier = measure(variant, task, config, draw, cache)
                rows.append(key | result)
                with options.out.open("a") as out:
                    print(json.dumps(rows[-1]), file=out)
                print(json.dumps(rows[-1]), flush=True)
                if options.models and variant == "default":
                    classifier.save(options.models / f"{name}-{draw}".replace(" ", "-"))
    table = pd.DataFrame([row for row in rows if row["draw"] in options.draws]).groupby(["task", "settings", "variant"])
    print(table[["balanced_accuracy", "auc", "cpu_seconds"]].mean().assign(draws=table.size()).round(3).to_string())


if __name__ == "__main__":
    main()
