"""Frozen features kept between runs, each with the CPU time that it took, so that a run is timed as if uncached."""

import hashlib
import sqlite3
import time

import numpy as np

from cgda.recipe.features import encode

CHUNK = 256


class FeatureCache:
    uncached = staticmethod(encode)

    def __init__(self, file):
        self.store = sqlite3.connect(file, timeout=60)
        self.store.execute("create table if not exists features (key text primary key, seconds real, vector blob)")
        self.saved_seconds = 0.0

    def __call__(self, encoder, pool):
        name = encoder.spec.model_dump_json().encode()
        keys = [hashlib.sha1(name + crop.tobytes()).hexdigest() for batch in pool.batches(CHUNK) for crop in batch]
        stored = [self._read(key) for key in keys]
        self.saved_seconds += sum(row[0] for row in stored if row)
        missing = np.flatnonzero([row is None for row in stored])
        for start in range(0, len(missing), CHUNK):
            rows, began = missing[start : start + CHUNK], time.process_time()
            vectors = encode(encoder, pool[rows])
            each = (time.process_time() - began) / len(rows)
            with self.store:
                values = [(keys[row], each, vector.tobytes()) for row, vector in zip(rows, vectors, strict=True)]
                self.store.executemany("insert or ignore into features values (?, ?, ?)", values)
        vectors = [np.frombuffer(self._read(key)[1], np.float16) for key in keys]
        return np.array(vectors, np.float16).reshape(len(keys), sum(encoder.widths))

    def _read(self, key):
        return self.store.execute("select seconds, vector from features where key = ?", (key,)).fetchone()
