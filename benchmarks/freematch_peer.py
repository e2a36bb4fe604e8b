"""semilearn's FreeMatch on a few-label task, from the pretrained network that the recipe fine-tunes.

    python benchmarks/freematch_peer.py --solar FOLDER --semilearn peer --draws 1 --cpu-seconds 1500

It gets AdamW at the recipe's rate, unless --set recommended.lr changes that, and as many steps as fit the CPU seconds.
Its averaged weights are scored on test after each tenth of the run, and the best score counts, which flatters it.
"""

import json
import time
from pathlib import Path

import few_labels
import numpy as np
import torch
from semilearn_loop import semilearn_steps

from cgda.config import params
from cgda.evaluation.metrics import score
from cgda.recipe.student import new_student
from cgda.training.inference import pool_logits

BATCH = 16  # labelled crops a step, and as many unlabelled
TRIAL_STEPS = 6


def train(task, settings, seed, steps, folder, reviews):
    """The test scores on the way, and the CPU seconds of the steps after the first."""
    classes = len(task.labelled.spec.classes)
    own = {"algorithm": "freematch", "net": settings.backbone, "num_train_iter": steps, "batch_size": BATCH}
    own |= {"optim": "AdamW", "lr": settings.lr, "weight_decay": 5e-4, "num_warmup_iter": steps // 10}
    own |= {"ema_m": 1 - min(1, 10 / steps), "ema_p": 1 - min(1, 10 / steps), "ent_loss_ratio": 0.001}

    def new_network():
        network = new_student(settings, classes, seed).requires_grad_(True)
        network.head.reset_parameters()  # at zero, every first pseudo-label would be the first class
        return network

    torch.manual_seed(seed)
    step, algorithm = semilearn_steps(
        own,
        new_network,
        (task.labelled, task.unlabelled),
        torch.device("cpu"),
        0,
        folder,
    )
    step()
    scores, seconds = [], 0.0
    for part in np.array_split(np.arange(1, steps), reviews):
        began = time.process_time()
        for _ in part:
            step()
        seconds += time.process_time() - began
        scores.append(score(pool_logits(algorithm.ema_model.network, task.test), task.test.labels)["balanced_accuracy"])
    return scores, seconds


def main():
    parser = few_labels.parser(__doc__)
    parser.add_argument("--semilearn", type=Path, required=True, help="the folder that it is installed in")
    parser.add_argument("--cpu-seconds", type=float, required=True)
    options = parser.parse_args()
    settings = params.configure(params.parse_settings(options.set)).recommended
    for name, draw_task in few_labels.named_tasks(options):
        for draw in options.draws:
            task = draw_task(draw, settings)
            each = train(task, settings, draw, TRIAL_STEPS, options.semilearn, 1)[1] / (TRIAL_STEPS - 1)
            steps = round(options.cpu_seconds / each)
            scores, seconds = train(task, settings, draw, steps, options.semilearn, 10)
            row = {"task": name, "draw": draw, "steps": steps, "cpu_seconds": seconds}
            print(json.dumps(row | {"balanced_accuracy": max(scores), "on_the_way": scores}), flush=True)


if __name__ == "__main__":
    main()
