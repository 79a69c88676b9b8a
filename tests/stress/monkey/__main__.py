"""Sends seeded random input to the real window, and reports exceptions, hangs and lost labels.

python -m tests.stress.monkey --runs 40 --actions 500
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from PySide6.QtWidgets import QApplication

from app.cli.console import print_message, print_table
from app.launch import GIL_SWITCH_INTERVAL_SECONDS
from tests.stress.monkey.input_files import write_input_files
from tests.stress.monkey.run import run_monkey


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.stress.monkey", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="seed of the first run; each run adds 1")
    parser.add_argument("--runs", type=int, default=40, help="each run opens a new window on fresh files")
    parser.add_argument("--actions", type=int, default=500, help="number of actions per run")
    parser.add_argument(
        "--timeout", type=float, default=60, help="seconds after which a wait counts as a hang"
    )
    parser.add_argument("--learning", action="store_true", help="learn while labeling, which is much slower")
    parser.add_argument("--keep", type=Path, help="a directory for the files of failed runs")
    arguments = parser.parse_args()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    # On the offscreen platform, the real pointer and keyboard cannot interfere.
    QApplication(["boxwright", "-style", "fusion", "-platform", "offscreen"])
    event_counts = Counter(failures=0)
    with tempfile.TemporaryDirectory() as temporary_name:
        input_directory = Path(temporary_name, "inputs")
        write_input_files(input_directory)
        for seed in range(arguments.seed, arguments.seed + arguments.runs):
            run_directory = shutil.copytree(input_directory, Path(temporary_name, str(seed)))
            failure_report = run_monkey(
                run_directory,
                event_counts,
                seed=seed,
                action_count=arguments.actions,
                timeout_seconds=arguments.timeout,
                is_learning_enabled=arguments.learning,
            )
            for line in (
                f"Seed {seed}: {event_counts['actions']:,} actions so far",
                *failure_report.splitlines(),
            ):
                print_message(line)
            event_counts["failures"] += bool(failure_report)
            if failure_report and arguments.keep:
                shutil.copytree(run_directory, arguments.keep / str(seed), dirs_exist_ok=True)
    print_table(["", "Count"], [[name, str(count)] for name, count in sorted(event_counts.items())])
    sys.stdout.flush()
    # A normal exit would wait for the threads of a run that hung.
    os._exit(bool(event_counts["failures"]))


if __name__ == "__main__":
    main()
