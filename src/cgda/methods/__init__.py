"""The losses that the one loop can train with."""

from cgda.methods.base import Method
from cgda.methods.fixmatch import FixMatch
from cgda.methods.freematch import FreeMatch
from cgda.methods.mixmatch import MixMatch
from cgda.methods.mixup import MixUp
from cgda.methods.supervised import Supervised

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
    "mixup": MixUp,
    "mixmatch": MixMatch,
    "fixmatch": FixMatch,
    "freematch": FreeMatch,
}
