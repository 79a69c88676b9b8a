"""`boxwright shortcut`: write a desktop entry, which adds Boxwright to the application menu."""

import argparse
import re
import sys
from pathlib import Path

import platformdirs

import resources
from app.cli.console import print_message
from model.errors import BoxwrightError
from model.files import atomic_write_bytes, check_output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an existing entry")


def run_command(arguments: argparse.Namespace) -> None:
    if sys.platform in ("win32", "darwin"):
        raise BoxwrightError(
            "desktop entries are for Linux; make a shortcut to the boxwright command instead"
        )
    path = platformdirs.user_data_path() / "applications" / "boxwright.desktop"
    check_output_path(path, arguments.force)
    command = " ".join(map(_quote_argument, (sys.executable, str(Path(sys.argv[0]).absolute()))))
    fields = {
        "Type": "Application",
        "Name": "Boxwright",
        "Comment": "Detect, correct, train and evaluate object detectors",
        "Exec": f"{command} %f",
        "Icon": str(resources.RESOURCE_DIRECTORY / "icons" / "boxwright.svg"),
        "Categories": "Graphics;",
        "StartupWMClass": "boxwright",
    }
    lines = (f"{key}={_escape_value(text)}\n" for key, text in fields.items())
    atomic_write_bytes(path, "".join(("[Desktop Entry]\n", *lines)).encode(errors="surrogateescape"))
    print_message(f"Wrote {path}; delete it to remove the entry.")


def _quote_argument(text: str) -> str:
    """Quote an `Exec` argument by the Desktop Entry Specification, which differs from shell quoting."""
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", text).replace("%", "%%") + '"'


def _escape_value(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n")
