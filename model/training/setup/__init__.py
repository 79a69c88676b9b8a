"""Decisions made before the first training step: input size, hyperparameters and detection heads."""
