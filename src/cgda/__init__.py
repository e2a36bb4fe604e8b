"""Confidence-guided data augmentation: image classifiers from a few labels."""

from cgda.privacy import silence_telemetry

silence_telemetry()
