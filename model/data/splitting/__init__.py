"""Decide which images belong to which split, without leakage between the splits."""
