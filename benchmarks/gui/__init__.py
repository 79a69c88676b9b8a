"""Latency and memory use of the real window."""
