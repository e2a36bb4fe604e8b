"""Training on a Ray cluster whose nodes share no files: pools go out as objects, and checkpoints come back."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch

from cgda.data.pools import Pool
from cgda.errors import CgdaError
from cgda.progress import console, progress
from cgda.recipe.features import encode
from cgda.storage import replacing
from cgda.training.encoders import Encoder
from cgda.training.jobs import Job, fit
from cgda.training.pretrained import locate_weights

RETRIES = 3  # of a task whose worker or node is lost


@dataclass(frozen=True)
class RemoteJob:
    """A job whose pools' arrays and pretrained weights are references into the object store."""

    job: Job
    weights: Any
    checkpoint: bytes | None


def count_gpus() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


def train_remotely(groups: Sequence[Sequence[Job]], device: torch.device, checkpoints: Path) -> Iterator[Job]:
    """Train each group as one task, on the driver's kind of device. Yields a job once its last checkpoint is here."""
    threads, stored = torch.get_num_threads(), dict[Any, Any]()
    console.print(f"  {sum(map(len, groups))} jobs on Ray", style="dim")
    # Only a GPU named here, not in `options`, gets a fresh process. A used one would ignore which GPU it is given.
    task = ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD", **_needs(device, threads))(_train)
    pending = {
        task.remote([_pack(job, checkpoints, stored) for job in group], device.type, threads): group for group in groups
    }
    try:
        for _ in progress(groups, "Training"):
            (ready,), _ = ray.wait(list(pending))
            group = pending.pop(ready)
            for job, content in zip(group, _result(ready), strict=True):
                with replacing(job.checkpoint(checkpoints)) as partial:
                    partial.write_bytes(content)
            yield from group
    finally:
        for reference in pending:
            ray.cancel(reference)


def encode_remotely(encoder: Encoder, pools: Sequence[Pool], device: torch.device) -> Iterator[np.ndarray]:
    """Each pool's frozen features, in order. A pool is one task."""
    threads, stored = torch.get_num_threads(), ray.put(encoder.cpu())
    task = ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD", **_needs(device, threads))(_encode)
    pending = [task.remote(stored, Pool.of(pool.spec, pool.images(), ""), device.type, threads) for pool in pools]
    try:
        yield from map(_result, progress(pending, f"{encoder.spec.backbone} on Ray"))
    finally:
        for reference in pending:
            ray.cancel(reference)


def _needs(device: torch.device, threads: int) -> dict[str, Any]:
    """Never more than a node has, since Ray would wait for ever."""
    kind = "GPU" if device.type == "cuda" else "CPU"
    most = max(node["Resources"].get(kind, 0) for node in ray.nodes() if node["Alive"])
    if not most:
        raise CgdaError(f"The device is {device.type}, but no node of the Ray cluster offers a {kind}. Add one.")
    if kind == "GPU":
        return {"num_gpus": 1, "num_cpus": 0}
    if count_gpus():
        console.print("  The cluster's GPUs stay idle, because this run's device is cpu.", style="yellow")
    return {"num_cpus": min(threads, most)}


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, CgdaError):
            raise cause from None
        detail = " ".join(str(cause or error).split())[:300]
        raise CgdaError(f"A job failed on Ray ({detail}). The same command carries on from here.") from None


def _pack(job: Job, checkpoints: Path, stored: dict[Any, Any]) -> RemoteJob:
    """`stored` holds what is in the object store already: most jobs share their arrays."""

    def put(array: np.ndarray) -> Any:
        if id(array) not in stored:
            stored[id(array)] = ray.put(np.asarray(array))
        return stored[id(array)]

    if (weights := job.training.weights) and weights not in stored:
        file = locate_weights(weights)
        stored[weights] = ray.put((file.suffix, file.read_bytes()))
    begun = job.checkpoint(checkpoints)
    return RemoteJob(_with_arrays(job, put), stored.get(weights), begun.read_bytes() if begun.exists() else None)


def _unpack(sent: RemoteJob, checkpoint: Path) -> Job:
    job = _with_arrays(sent.job, ray.get)
    if sent.checkpoint:
        checkpoint.write_bytes(sent.checkpoint)
    if sent.weights is None:
        return job
    suffix, content = ray.get(sent.weights)
    file = checkpoint.with_name(f"{checkpoint.stem}-weights{suffix}")
    file.write_bytes(content)
    return replace(job, training=job.training.model_copy(update={"weights": str(file)}))


def _with_arrays(job: Job, convert: Any) -> Job:
    pools = {name: pool for name in ("labelled", "unlabelled", "validation") if (pool := getattr(job, name))}
    changed = {
        name: replace(pool, arrays=tuple(map(convert, pool.arrays)), index=pool.index[["label", "row"]])
        for name, pool in pools.items()
    }
    return replace(job, **changed)


def _train(sent_jobs: Sequence[RemoteJob], device: str, threads: int) -> list[bytes]:
    torch.set_num_threads(threads)  # sums round differently on another count
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.pt") for number in range(len(sent_jobs))]
        jobs = [_unpack(sent, file) for sent, file in zip(sent_jobs, files, strict=True)]
        for _ in fit(jobs, torch.device(device), files, [None] * len(jobs), "Training"):
            pass
        return [file.read_bytes() for file in files]


def _encode(encoder: Encoder, pool: Pool, device: str, threads: int) -> np.ndarray:
    torch.set_num_threads(threads)
    return encode(encoder.to(device), pool)
