"""Inference: loads a model as a `Detector` and turns images into boxes."""
