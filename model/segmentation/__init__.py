"""Turns clicks and rough boxes into boxes with SAM 2.1."""
