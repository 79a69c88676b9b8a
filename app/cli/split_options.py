"""The ratio options that `split` and `convert` share."""

import argparse

from app.cli.argument_types import parse_fraction
from model.data.splitting.assignment import SplitOptions


def add_ratio_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--val", type=parse_fraction, metavar="FRACTION", help="the fraction of images for val"
    )
    parser.add_argument(
        "--test", type=parse_fraction, metavar="FRACTION", help="the fraction of images for test"
    )
    parser.add_argument(
        "--seed",
        type=int,
        metavar="N",
        help="reshuffle all images; without it, images stay in their split where the ratio allows",
    )


def get_split_options(arguments: argparse.Namespace) -> SplitOptions | None:
    """Return the requested ratio, or None if no option was given. `--val` alone means no test split."""
    if arguments.val is None and arguments.test is None:
        return None if arguments.seed is None else SplitOptions(seed=arguments.seed)
    return SplitOptions(
        val_fraction=SplitOptions.val_fraction if arguments.val is None else arguments.val,
        test_fraction=arguments.test or 0.0,
        seed=arguments.seed,
    )
