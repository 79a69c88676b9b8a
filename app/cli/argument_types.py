"""Parsers for numeric options, for use as an argparse `type`."""

from argparse import ArgumentTypeError


def parse_fraction(text: str) -> float:
    return _parse_number(text, 0, 1)


def parse_positive_fraction(text: str) -> float:
    if not (value := parse_fraction(text)):
        raise ArgumentTypeError(f"{text} is not greater than 0")
    return value


def parse_seconds(text: str) -> float:
    return _parse_number(text, 0.001, 1_000_000)


def _parse_number(text: str, minimum: float, maximum: float) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a number") from None
    if not minimum <= value <= maximum:
        raise ArgumentTypeError(f"{text} is not between {minimum:,} and {maximum:,}")
    return value
