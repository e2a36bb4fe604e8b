"""Time a step of cgda beside a plain PyTorch loop, in one run: alone, or per run in a sweep.

Both sides train the same network on the same random images, in alternating rounds.
"""

import os
from dataclasses import replace

import measuring
import numpy as np
from plain import LOSSES, plain_loop

from cgda.config.schema import Losses, Training
from cgda.data.pools import CropSpec, Pool
from cgda.memory import keep_freed_memory
from cgda.pipeline.executor import grouped
from cgda.training.devices import has_bf16, resolve_device
from cgda.training.jobs import ClassifierLearner, Job
from cgda.training.stepper import EAGER_STEPS, Stepper

CLASSES = 10
ROUNDS = 3


def step_options(description):
    parser = measuring.parser(description)
    parser.add_argument("--backbone", default="vgg16_bn")
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--workers", type=int, default=min(12, os.cpu_count()), help="of the other loops' loaders")
    parser.add_argument("--compile", action="store_true", help="as cgda does for long runs on a GPU")
    return parser


def warm_up(device):
    return EAGER_STEPS + 10 if device.type == "cuda" else 1


def random_job(options):
    rng, spec = (
        np.random.default_rng(0),
        CropSpec(classes=tuple(map(str, range(CLASSES))), channels=3, size=options.size),
    )
    pool = Pool.of(spec, rng.integers(0, 256, (4096, *spec.shape), np.uint8), "noise", rng.integers(0, CLASSES, 4096))
    training = Training(backbone=options.backbone, batch=options.batch, steps=10**5)
    return Job(options.method, training, Losses(), 0, pool, pool, pool, options.compile)


def together(jobs, device):
    steppers = [Stepper(ClassifierLearner(job, device)) for job in jobs]
    return lambda: [stepper() for stepper in steppers]


def main():
    parser = step_options(__doc__)
    parser.add_argument("--method", choices=LOSSES, default="mixmatch")
    parser.add_argument("--steps", type=int, help="per round; by default 100 on a GPU and 2 on a CPU")
    parser.add_argument("--runs", type=int, default=1, help="in the sweep")
    options = parser.parse_args()

    keep_freed_memory()  # as in the pipeline; the plain loop gains from it too
    device, job = resolve_device(options.device), random_job(options)
    groups = grouped([replace(job, seed=seed) for seed in range(options.runs)], device)
    steps = {"plain": plain_loop(job, device, options.workers)[0]}
    steps |= {number: together(group, device) for number, group in enumerate(groups)}
    count = options.steps or (100 if device.type == "cuda" else 2)
    result = {"device": device.type}
    clocks = measuring.side_by_side(steps, warm_up(device) + options.compile, ROUNDS, count, device)
    for clock, times in zip(("ms", "cpu_ms"), clocks, strict=True):
        result |= {f"plain_{clock}": times.pop("plain"), f"cgda_{clock}": sum(times.values()) / options.runs}
    result |= {"ratio": result["plain_ms"] / result["cgda_ms"], "bf16": has_bf16(device)}
    settings = ("method", "backbone", "size", "batch", "runs", "workers", "compile")
    measuring.show(result | {name: getattr(options, name) for name in settings}, options.json)


if __name__ == "__main__":
    main()
