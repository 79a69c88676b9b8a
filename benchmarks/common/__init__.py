"""Paths, measurements and input data that several benchmarks share."""
