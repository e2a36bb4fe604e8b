"""Train cgda, the plain loop and semilearn 0.3.2 side by side, at equal network, initial weights, batch and steps.

The data are simulated crops. Each side is scored once, on its last weight average, so the test crops choose nothing.
"""

import random
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import measuring
import numpy as np
import scenes
import torch
from plain import LOSSES, plain_loop
from semilearn_loop import semilearn_loop
from train_step import step_options, warm_up

from cgda.config.schema import Losses, Training
from cgda.training.devices import resolve_device
from cgda.training.inference import pool_logits
from cgda.training.jobs import ClassifierLearner, Job
from cgda.training.stepper import Stepper

LABELLED, UNLABELLED, TEST = 500, 1500, 1000
STEPS_TO_SCORE = 100


def compare(job, test, device, options):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(job.seed)
    learner = ClassifierLearner(job, device)
    sides = {"cgda": (Stepper(learner), learner.average), "plain": plain_loop(job, device, options.workers)}
    if options.semilearn:
        sides["semilearn"] = semilearn_loop(job, device, options.workers, options.semilearn)
    timed = options.steps - warm_up(device)
    rounds = min(10, timed)
    steps = {name: step for name, (step, _) in sides.items()}
    clock, cpu = measuring.side_by_side(steps, warm_up(device) + timed % rounds, rounds, timed // rounds, device)
    figures = {name: {"ms": clock[name], "cpu_ms": cpu[name]} for name in sides}
    for name, (_, network) in sides.items():
        if options.steps >= STEPS_TO_SCORE:
            figures[name]["accuracy"] = float((pool_logits(network, test).argmax(1) == test.labels).mean())
    return figures


def main():
    parser = step_options(__doc__)
    parser.set_defaults(backbone="wrn28_2")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--optimiser", choices=("nesterov", "sgd"), default="nesterov", help="semilearn has the first")
    parser.add_argument("--semilearn", type=Path, help="the folder that it is installed in; without it, it is left out")
    options = parser.parse_args()

    device, rows = resolve_device(options.device), []
    if options.steps <= warm_up(device):
        parser.error(f"--steps must exceed the {warm_up(device)} of the warm-up")
    with tempfile.TemporaryDirectory() as folder:
        crops = scenes.crops(Path(folder), LABELLED + UNLABELLED + TEST, options.size)
    labelled, unlabelled, test = crops[:LABELLED], crops[LABELLED:-TEST], crops[-TEST:]
    training = Training(
        backbone=options.backbone, batch=options.batch, steps=options.steps, optimiser=options.optimiser
    )
    settings = {
        name: getattr(options, name) for name in ("backbone", "batch", "steps", "optimiser", "workers", "compile")
    }
    for method in LOSSES:
        jobs = [
            Job(method, training, Losses(), seed, labelled, unlabelled, labelled, options.compile)
            for seed in range(options.seeds)
        ]
        with redirect_stdout(sys.stderr):  # semilearn prints
            runs = [compare(job, test, device, options) for job in jobs]
        means = {
            side: {name: float(np.mean([run[side][name] for run in runs])) for name in figures}
            for side, figures in runs[0].items()
        }
        for side, figures in means.items():
            scores = {"accuracies": [run[side]["accuracy"] for run in runs]} if "accuracy" in figures else {}
            ratio = {"times_cgda": figures["ms"] / means["cgda"]["ms"]}
            rows.append({"method": method, "side": side, **figures, **ratio, **scores, **settings})
    measuring.show(rows, options.json)


if __name__ == "__main__":
    main()
