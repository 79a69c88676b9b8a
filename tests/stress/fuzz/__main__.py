"""Fuzzes the file readers, and exits with status 1 if any trial fails. Linux only.

python -m tests.stress.fuzz [TARGET...] [--trials N]
"""

import argparse
import faulthandler
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.stress.fuzz.dataset_targets import DATASET_TARGETS
from tests.stress.fuzz.layout_targets import LAYOUT_TARGETS
from tests.stress.fuzz.model_targets import MODEL_TARGETS
from tests.stress.fuzz.trial import LOADED, REJECTED, run_trial, write_mutated_copy

TARGETS = MODEL_TARGETS | DATASET_TARGETS | LAYOUT_TARGETS
_WATCHDOG_SECONDS = 300


def fuzz_target(name: str, seeds: range, temporary_directory: Path, keep_directory: Path | None) -> int:
    """Run one trial per seed and return the failure count. Prints each distinct failure, then the totals."""
    target = TARGETS[name]
    seeds = seeds[:: target.seed_step]
    valid_directory = temporary_directory / name
    trial_directory = temporary_directory / "trial"
    valid_directory.mkdir()
    target.write_inputs(valid_directory)
    # The valid files must load. This also performs the imports before the resource limits apply.
    target.consume_inputs(shutil.copytree(valid_directory, trial_directory))
    outcome_counts = Counter[str]()
    start_time = time.process_time()
    for seed in seeds:
        # The CPU time limit cannot interrupt a deadlock, or a loop in native code.
        faulthandler.dump_traceback_later(_WATCHDOG_SECONDS, exit=True)
        shutil.rmtree(trial_directory)
        write_mutated_copy(valid_directory, trial_directory, target, Random(f"{name} {seed}"))
        outcome, details = run_trial(trial_directory, target)
        outcome_counts[outcome] += 1
        if outcome not in (LOADED, REJECTED) and outcome_counts[outcome] == 1:
            print(f"{name}, seed {seed}: {outcome}: {details}", flush=True)
            if keep_directory:
                # Generated again, because the trial may have modified its files.
                output_directory = keep_directory / f"{name}-{seed}"
                write_mutated_copy(valid_directory, output_directory, target, Random(f"{name} {seed}"))
    shutil.rmtree(trial_directory)
    failure_count = len(seeds) - outcome_counts[LOADED] - outcome_counts[REJECTED]
    cpu_seconds = round(time.process_time() - start_time)
    totals = (outcome_counts[LOADED], outcome_counts[REJECTED], failure_count, cpu_seconds)
    print(f"{name:22}", *(f"{total:8,}" for total in totals), flush=True)
    return failure_count


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.stress.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--trials", type=int, default=500, help="number of seeds per target")
    parser.add_argument("--seed", type=int, default=0, help="seed of the first trial; each trial adds 1")
    parser.add_argument("--keep", type=Path, help="a new directory for the inputs of failed trials")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.trials)
    faulthandler.enable()
    print(f"{'target':22}", *(f"{title:>8}" for title in (LOADED, REJECTED, "failed", "seconds")))
    with tempfile.TemporaryDirectory() as temporary_name:
        os.environ["BOXWRIGHT_CACHE"] = str(Path(temporary_name, "cache"))
        failure_count = sum(
            fuzz_target(name, seeds, Path(temporary_name), arguments.keep) for name in arguments.targets
        )
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
