"""Runs Boxwright's commands and baseline scripts as subprocesses."""

import json
import subprocess
import sys
from typing import Any

from benchmarks.common.paths import REPOSITORY_ROOT


def run_command(*arguments: object) -> str:
    """Run a command and return its standard output. Exit with its standard error if it fails."""
    process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout


def run_boxwright(*arguments: object) -> dict[str, Any]:
    """Run `boxwright ARGUMENTS --json` from this checkout and return the parsed output."""
    output = run_command(sys.executable, REPOSITORY_ROOT / "main.py", *arguments, "--json")
    result: dict[str, Any] = json.loads(output)
    return result
