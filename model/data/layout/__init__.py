"""Infer how files relate from their paths: splits, label files and stored paths."""
