"""Evaluate predictions against labels: box matching, and the metrics and reports derived from it."""
