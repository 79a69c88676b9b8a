"""Latency and accuracy of detection on a CPU."""
