"""The named pools that arms read."""

from collections.abc import Mapping
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cgda.data.pools import Pool

# None stands for a pool that cannot exist, because the hard set is empty.
Pools = Mapping[str, "Pool | None"]


def split_training(training: "Pool") -> dict[str, "Pool"]:
    """The papers' pools. Where the data brings no D_U, D_L's own images stand in for it."""
    labelled = training.only("ground_truth", "strong")
    unlabelled = training.only("u_low", "u_high", "unlabelled")
    return {"ground_truth": training.only("ground_truth"), "d_l": labelled, "d_u": unlabelled or labelled}


def joined(pools: Pools, names: tuple[str, ...]) -> "Pool | None":
    """The union of these pools; None if there are none, or one cannot exist."""
    parts = [pool for name in names if (pool := pools[name]) is not None]
    return reduce(add, parts) if parts and len(parts) == len(names) else None


def pretraining_images(pools: Pools, with_unlabelled: bool) -> "Pool":
    images = joined(pools, ("d_l", "d_u") if with_unlabelled and pools["d_u"] is not pools["d_l"] else ("d_l",))
    assert images is not None
    return images
