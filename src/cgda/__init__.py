"""Confidence-guided data augmentation: image classifiers from a few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cgda.privacy import silence_telemetry

if TYPE_CHECKING:
    from cgda.inference.estimator import CGDAClassifier
    from cgda.inference.model import load

__all__ = ["CGDAClassifier", "load"]
_HOMES = {"CGDAClassifier": "cgda.inference.estimator", "load": "cgda.inference.model"}

silence_telemetry()


def __getattr__(name: str) -> Any:
    """Import on first use, since both need torch and every command imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cgda' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
