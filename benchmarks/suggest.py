"""Do the images from `cgda suggest` help more than as many random ones?

    python benchmarks/suggest.py --cifar FOLDER --solar FOLDER

Each task gets half as many labels again, from the hidden labels of its unlabelled images, and the head on frozen
features is fitted again. That head is without its changed copies here, so every fit reads the same features.
"""

import json
from dataclasses import replace

import few_labels
import numpy as np
import pandas as pd
from feature_cache import FeatureCache

from cgda.config import params
from cgda.evaluation.metrics import score
from cgda.recipe.features import frozen_encoders
from cgda.recipe.frozen import Frozen
from cgda.training.devices import resolve_device


def gains(task, settings, draw, encoders, cache):
    """Balanced test accuracy with no more labels, with random ones and with suggested ones."""
    count, test = len(task.labelled) // 2, np.concatenate([cache(encoder, task.test) for encoder in encoders], 1)
    choices = {
        "none": [],
        "random": np.random.default_rng(draw).permutation(len(task.unlabelled))[:count],
        "suggested": Frozen(encoders, cache, task.labelled, settings, 0).worth_labelling(task.unlabelled, count),
    }
    revealed = replace(task.unlabelled, index=task.unlabelled.index.assign(label=task.hidden))
    for name, rows in choices.items():
        added = np.isin(np.arange(len(revealed)), rows)
        frozen = Frozen(encoders, cache, task.labelled + revealed[added], settings, draw)
        head = frozen.fit(task.unlabelled[~added], ())[0].network.head
        yield name, score(test @ head.weight.numpy().T + head.bias.numpy(), task.test.labels)["balanced_accuracy"]


def main():
    options = few_labels.parser(__doc__).parse_args()
    config, cache = params.configure(params.parse_settings(options.set)), FeatureCache(options.cache)
    settings, rows = config.recommended, []
    encoders = frozen_encoders(settings, resolve_device(config.device))
    for name, draw_task in few_labels.named_tasks(options):
        for draw in options.draws:
            if (task := draw_task(draw, settings)).hidden is not None:  # frames are suggested at random
                rows.append({"task": name, "draw": draw, **dict(gains(task, settings, draw, encoders, cache))})
                print(json.dumps(rows[-1]), flush=True)
    print(pd.DataFrame(rows).drop(columns="draw").groupby("task").mean().round(4).to_string())


if __name__ == "__main__":
    main()
