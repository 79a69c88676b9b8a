"""Runs one fuzz target on one mutated input, under limits on memory and CPU time."""

import resource
import shutil
import signal
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

from model.errors import BoxwrightError
from tests.stress.fuzz.text_mutations import Mutation

MAX_CPU_SECONDS = 5
"""CPU time rather than wall-clock time, so that a busy machine does not fail a trial."""
MAX_EXTRA_MEMORY_BYTES = 2_000_000_000
MAX_MESSAGE_LENGTH = 1000
LOADED = "loaded"
REJECTED = "rejected"

_REPOSITORY_ROOT = Path(__file__).resolve().parents[3]
_MESSAGE_EXCERPT_LENGTH = 300


@dataclass(frozen=True)
class FuzzTarget:
    """One kind of input: how to write it, how to mutate it, and the code that consumes it."""

    write_inputs: Callable[[Path], object]
    """Fills a directory with valid files."""
    mutations: Mapping[str, Mutation]
    """Keyed by the relative path of the file that each applies to."""
    consume_inputs: Callable[[Path], object]
    seed_step: int = 1
    """A target with slow trials runs only every `seed_step`th seed."""


class CpuTimeLimitExceeded(BaseException):
    """Not an `Exception`, so that no parser can catch it and report a corrupt file."""


@contextmanager
def assert_not_rejected() -> Iterator[None]:
    """Turn a `BoxwrightError` into a failure. Wraps the reading of files that Boxwright itself wrote."""
    try:
        yield
    except BoxwrightError as error:
        raise AssertionError(f"Boxwright rejected its own output: {error}") from None


def write_mutated_copy(
    valid_directory: Path, output_directory: Path, target: FuzzTarget, rng: Random
) -> None:
    """Copy `valid_directory`, and apply one to three mutations to one of its files."""
    shutil.copytree(valid_directory, output_directory)
    relative_path = rng.choice(list(target.mutations))
    path = output_directory / relative_path
    content = path.read_bytes()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            content = target.mutations[relative_path](content, rng)
    path.write_bytes(content)


def run_trial(directory: Path, target: FuzzTarget) -> tuple[str, str]:
    """Return the outcome (`LOADED`, `REJECTED`, or a failure and its location) and its details."""
    try:
        # A RuntimeWarning from NumPy means an overflow or NaN in a result.
        with _limit_resources(), warnings.catch_warnings(action="error", category=RuntimeWarning):
            target.consume_inputs(directory)
    except BoxwrightError as error:
        message = str(error)
        if len(message) > MAX_MESSAGE_LENGTH or not message.isprintable():
            outcome = f"error message is not one printable line at {_find_source_location(error)}"
            return outcome, ascii(message[:_MESSAGE_EXCERPT_LENGTH])
        names = [
            *(path.stem for path in directory.rglob("*.*")),
            *(f"{path}:" for path in directory.iterdir()),
        ]
        if not any(name in message for name in names):
            return f"error message names no file at {_find_source_location(error)}", message
        return REJECTED, message
    except (Exception, CpuTimeLimitExceeded) as error:
        outcome = f"{type(error).__name__} at {_find_source_location(error)}"
        return outcome, ascii(str(error)[:_MESSAGE_EXCERPT_LENGTH])
    return LOADED, ""


def _find_source_location(error: BaseException) -> str:
    """Return `path:line` of the innermost frame in the repository, excluding this file and libraries."""
    frame = next(
        frame
        for frame in reversed(traceback.extract_tb(error.__traceback__))
        if frame.filename.startswith(str(_REPOSITORY_ROOT))
        and frame.filename != __file__
        and "-packages" not in frame.filename
    )
    return f"{Path(frame.filename).relative_to(_REPOSITORY_ROOT)}:{frame.lineno}"


@contextmanager
def _limit_resources() -> Iterator[None]:
    def raise_time_limit(*_: object) -> None:
        raise CpuTimeLimitExceeded

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    address_space_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (address_space_bytes + MAX_EXTRA_MEMORY_BYTES, hard_limit))
    signal.signal(signal.SIGPROF, raise_time_limit)
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))
