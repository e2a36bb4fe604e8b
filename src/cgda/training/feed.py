"""Batches from a pool that lives on the device."""

import numpy as np
import torch
from torch import Tensor

from cgda.data.pools import Pool
from cgda.draws import Draws
from cgda.evaluation.metrics import balancing_weights
from cgda.training.devices import resident_bytes


class Feed:
    """Holds the whole pool on the device if it fits, and otherwise a random part that `refill` renews."""

    def __init__(self, pool: Pool, draws: Draws, balance: bool = False) -> None:
        self.pool, self.draws = pool, draws
        self.odds = balancing_weights(pool.labels) if balance else np.ones(len(pool))
        self.capacity = min(len(pool), resident_bytes(draws.device) // int(np.prod(pool.spec.shape)))
        self.streamed = self.capacity < len(pool)
        self.mapped = self.streamed and draws.device.type == "cpu"  # which reads a large pool where it lies
        held = 0 if self.mapped else self.capacity
        self.images = torch.empty((held, *pool.spec.shape), dtype=torch.uint8, device=draws.device)
        self.labels = torch.empty(self.capacity, dtype=torch.int64, device=draws.device)
        odds = np.ones(self.capacity) if self.streamed else self.odds
        self.bounds = torch.tensor(odds.cumsum()[:-1] / odds.sum(), dtype=torch.float32, device=draws.device)
        if not self.streamed:
            self._load(np.arange(len(pool)))

    def refill(self, step: int, needed: int) -> None:
        """Before `needed` more samples are drawn. The part depends on the seed and step alone, so resuming is exact."""
        if self.streamed:
            rng = np.random.default_rng([self.draws.generator.initial_seed(), step])
            rows = np.sort(rng.choice(len(self.pool), min(self.capacity, 4 * needed), p=self.odds / self.odds.sum()))
            self._load(rows)
            self.bounds.copy_(torch.arange(1, self.capacity) / len(rows))

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Images in [0, 1] and their labels, drawn with replacement."""
        rows = torch.searchsorted(self.bounds, self.draws.uniform(count), right=True)
        images = torch.from_numpy(self.part.images(rows.numpy())) if self.mapped else self.images.index_select(0, rows)
        return images / 255, self.labels.index_select(0, rows)

    def _load(self, rows: np.ndarray) -> None:
        # In place: a captured graph reads these very buffers.
        self.labels[: len(rows)] = torch.from_numpy(self.pool.labels[rows])
        if self.mapped:
            self.part = self.pool[rows]
            return
        for start in range(0, len(rows), 4096):
            chunk = rows[start : start + 4096]
            self.images[start : start + len(chunk)] = torch.from_numpy(self.pool.images(chunk))
