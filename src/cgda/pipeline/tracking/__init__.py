"""The MLflow adapter, and the only package that imports MLflow."""

from cgda.pipeline.tracking.tracker import Tracker, tracker_for

__all__ = ["Tracker", "tracker_for"]
