"""Where a stage's jobs run: in turn on a CPU, a few at once on a GPU, or spread over a Ray cluster."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import torch

from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.ray.cluster import cluster_address, join
from cgda.training.jobs import Job, Trained, train
from cgda.training.loop import Log, has_ended

TOGETHER_ON_A_GPU = 4
STEPS_THAT_REPAY_COMPILING = 30_000  # about 35 s, at a gain of about 1.2 ms a step
_compiled_here: set[Hashable] = set()  # torch keeps their code, so later stages have it for nothing


def execute(
    jobs: Sequence[Job], names: Sequence[str], logs: Sequence[Log], stage: Stage
) -> Iterator[tuple[int, Trained]]:
    """Each job's position and result, as it ends. Jobs that would train the same weights run once."""
    twins: dict[str, list[int]] = {}
    for position, job in enumerate(jobs):
        twins.setdefault(job.digest, []).append(position)
    distinct = [jobs[positions[0]] for positions in twins.values()]
    address = cluster_address(stage.config) if jobs else None
    for group in _ended_on_ray(distinct, stage, address) if address else _here(distinct, stage):
        places = [twins[job.digest] for job in group]
        title = ", ".join(dict.fromkeys(names[first] for first, *_ in places))
        results = train(group, stage.device, stage.checkpoints, [logs[first] for first, *_ in places], title)
        for positions, trained in zip(places, results, strict=True):
            yield from ((position, trained) for position in positions)


def grouped(jobs: Sequence[Job], device: torch.device, gpus: int = 1) -> list[Sequence[Job]]:
    """The jobs that share a device at one time: never so many that another GPU would stay idle."""
    company = max(1, min(TOGETHER_ON_A_GPU, math.ceil(len(jobs) / gpus))) if device.type == "cuda" else 1
    return [jobs[start : start + company] for start in range(0, len(jobs), company)]


def with_compilation(jobs: Sequence[Job], setting: str | bool, device: torch.device) -> list[Job]:
    """Mark the jobs to compile: on `auto`, those whose code runs for long enough, or is compiled already."""
    steps: Counter[Hashable] = Counter()
    for job in jobs:
        steps[_code(job)] += job.training.steps

    def repays(job: Job) -> bool:
        return _code(job) in _compiled_here or steps[_code(job)] >= STEPS_THAT_REPAY_COMPILING

    wanted = [device.type == "cuda" and (repays(job) if setting == "auto" else setting) for job in jobs]
    return [replace(job, compiled=True) if yes else job for job, yes in zip(jobs, wanted, strict=True)]


def _code(job: Job) -> Hashable:
    """Equal for jobs that compile to the same code."""
    return job.method, job.losses, job.training.backbone, job.training.batch, job.training.augment, job.labelled.spec


def _here(jobs: Sequence[Job], stage: Stage) -> list[Sequence[Job]]:
    jobs = with_compilation(jobs, stage.config.compile, stage.device)
    _compiled_here.update(_code(job) for job in jobs if job.compiled)
    return grouped(jobs, stage.device)


def _ended_on_ray(jobs: Sequence[Job], stage: Stage, address: str) -> Iterator[Sequence[Job]]:
    """Each job once its last checkpoint is in the stage's folder, so that only calibration is left to do here."""
    join(address)
    from cgda.pipeline.ray.remote import count_gpus, train_remotely

    ended = [job for job in jobs if has_ended(job.checkpoint(stage.checkpoints), job.training.steps)]
    yield from ([job] for job in ended)
    groups = grouped([job for job in jobs if job not in ended], stage.device, max(1, count_gpus()))
    groups = [with_compilation(group, stage.config.compile, stage.device) for group in groups]  # each in a new process
    yield from ([job] for job in train_remotely(groups, stage.device, stage.checkpoints))
