"""`boxwright download`: download an official model. No other command uses the network."""

import argparse

from app.cli.console import create_progress_reporter
from model.inference.catalog import CATALOG
from model.inference.download import download_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=[name for name, entry in CATALOG.items() if entry.urls])


def run_command(arguments: argparse.Namespace) -> None:
    entry = CATALOG[arguments.name]
    print(download_model(entry, create_progress_reporter(f"Bytes of {entry.title}")))
