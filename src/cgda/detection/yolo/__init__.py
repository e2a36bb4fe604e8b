"""A class-agnostic detector: ultralytics' YOLO networks and loss, in a short loop of our own.

ultralytics' trainer and predictor are left out. They download fonts and models, report usage, log to MLflow, rewrite
images, count epochs rather than steps, and cannot resume exactly.
"""

from cgda.detection.yolo.inference import detect
from cgda.detection.yolo.training import fit_detector

__all__ = ["detect", "fit_detector"]
