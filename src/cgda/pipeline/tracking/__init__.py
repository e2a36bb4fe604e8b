"""The MLflow adapter, and the only package that imports MLflow."""

from cgda.pipeline.tracking.tracker import Tracker

__all__ = ["Tracker"]
