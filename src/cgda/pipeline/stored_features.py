"""Frozen features that outlive a stage, or a kill."""

from pathlib import Path

import numpy as np

from cgda.data.pools import Pool
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.ray.cluster import cluster_address, join
from cgda.recipe.features import encode, features_file
from cgda.storage import replacing
from cgda.training.encoders import Encoder

CHUNK = 1024  # crops whose features are saved together, which is the most that a killed run loses


def in_chunks(stage: Stage, encoder: Encoder, pool: Pool) -> np.ndarray:
    """Computed on the cluster, if there is one."""
    parts = (pool[at : at + CHUNK] for at in range(0, len(pool), CHUNK))
    chunks = [(stage.checkpoints / f"{chunk.digest()[:16]}-{features_file(encoder)}", chunk) for chunk in parts]
    missing = {file: chunk for file, chunk in chunks if not file.exists()}
    if address := cluster_address(stage.config):
        join(address)
        from cgda.pipeline.ray.remote import encode_remotely

        results = encode_remotely(encoder, list(missing.values()), stage.device)
    else:
        results = (encode(encoder, chunk) for chunk in missing.values())
    for file, vectors in zip(missing, results, strict=True):
        _save(file, vectors)
    return np.concatenate([np.load(file) for file, _ in chunks])


def stored_features(stage: Stage, stored: Pool, encoder: Encoder, pool: Pool) -> np.ndarray:
    """Those of the features stage. Detections, and the copies that a fit makes, are encoded here and kept."""
    name = features_file(encoder)
    if pool.arrays is stored.arrays:
        return np.load(stage.input("features", name), mmap_mode="r")[pool.index.row]
    if not (file := stage.kept([name, pool.digest()]) / name).exists():
        _save(file, in_chunks(stage, encoder, pool) if pool else encode(encoder, pool))
    return np.load(file)


def _save(file: Path, vectors: np.ndarray) -> None:
    with replacing(file) as partial_file, partial_file.open("wb") as stream:
        np.save(stream, vectors)
