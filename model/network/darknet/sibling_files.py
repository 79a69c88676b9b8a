"""Finds the cfg file and the class names of a weights file in the same directory."""

from collections.abc import Callable
from pathlib import Path

from model.class_names import parse_class_list
from model.errors import CfgError, FileError, wrap_os_errors
from model.files import read_bytes
from model.network.darknet.cfg import read_cfg
from model.network.layers import Layers
from model.network.model import Preprocessing
from model.network.weights import Weights

MAX_NAMES_BYTES = 1_000_000
_CLASS_LIST_NAMES = ("classes.txt", "labels.txt")

type WeightsReader = Callable[[Path, Layers, str], Weights]
"""Takes the weights path, the layers, and the architecture's name for error messages."""


def read_with_cfg(
    weights_path: Path, cfg_path: Path | None, read_weights: WeightsReader, has_fork_weights: bool = False
) -> tuple[Layers, Preprocessing, Weights]:
    """Read weights using `cfg_path`, or else the sibling cfg file that matches them. Raise `CfgError`."""

    def read_candidate(candidate: Path) -> tuple[Layers, Preprocessing, Weights]:
        try:
            layers, preprocessing = read_cfg(candidate, has_fork_weights)
            return layers, preprocessing, read_weights(weights_path, layers, candidate.name)
        except FileError as error:
            raise CfgError(error.path, error.cause) from error

    candidates = [cfg_path] if cfg_path else _find_siblings(weights_path, lambda name: name.endswith(".cfg"))
    if not candidates:
        raise CfgError(
            weights_path, "there is no cfg file in the same directory", cli_hint="give one with --cfg"
        )
    if len(candidates) == 1:
        return read_candidate(candidates[0])
    result = _read_unambiguous(
        weights_path,
        candidates,
        read_candidate,
        key=lambda result: result[:2],
        flag="--cfg",
        error_type=CfgError,
    )
    if result is None:
        raise CfgError(
            weights_path,
            "it is truncated, or no cfg file in the same directory matches it",
            cli_hint="give its own with --cfg",
        )
    return result


def find_class_names(
    weights_path: Path,
    names_path: Path | None,
    class_count: int,
    is_allowed: Callable[[Path], bool] = lambda _: True,
) -> tuple[str, ...]:
    """Return the names in `names_path`, or else in a sibling list of `class_count`, or else the class ids."""
    if names_path:
        return read_class_names(names_path, class_count)
    candidates = _find_siblings(
        weights_path, lambda name: name.endswith(".names") or name in _CLASS_LIST_NAMES
    )
    candidates = list(filter(is_allowed, candidates))
    if len(candidates) == 1 and candidates[0].stem.casefold() == weights_path.stem.casefold():
        return read_class_names(candidates[0], class_count)
    names = _read_unambiguous(
        weights_path,
        candidates,
        lambda candidate: read_class_names(candidate, class_count),
        key=lambda names: names,
        flag="--names",
        error_type=FileError,
    )
    return names or tuple(map(str, range(class_count)))


def read_class_names(path: Path, class_count: int | None) -> tuple[str, ...]:
    """Read one name per line. Raise `FileError` unless there are `class_count`, if that is known."""
    try:
        text = read_bytes(path, MAX_NAMES_BYTES).decode()
    except UnicodeDecodeError:
        raise FileError(path, "this is not UTF-8 text") from None
    names = parse_class_list(text)
    if class_count is None:
        return tuple(names)
    # The model's class count shows whether blank lines are unnamed classes or only spacing.
    if len(names) > class_count:
        names = parse_class_list(text, skip_blank_lines=True)
    if len(names) != class_count:
        raise FileError(path, f"this lists {len(names)} names, but the model has {class_count} classes")
    return tuple(names)


def _find_siblings(path: Path, matches_name: Callable[[str], bool]) -> list[Path]:
    """Return the sibling whose stem is the longest prefix of `path`'s, or else all matching siblings.

    Darknet names its checkpoints after the cfg file: `model.cfg` gives `model_final.weights`.
    """
    with wrap_os_errors(path.parent):
        siblings = sorted(other for other in path.parent.iterdir() if matches_name(other.name.casefold()))
    stem = path.stem.casefold()
    prefix_matches = [other for other in siblings if f"{stem}_".startswith(f"{other.stem.casefold()}_")]
    return [max(prefix_matches, key=lambda other: len(other.stem))] if prefix_matches else siblings


def _read_unambiguous[T](
    weights_path: Path,
    candidates: list[Path],
    read_candidate: Callable[[Path], T],
    *,
    key: Callable[[T], object],
    flag: str,
    error_type: type[FileError],
) -> T | None:
    """Return the result on which all readable candidates agree by `key`, or None if none is readable.

    Disagreement raises `error_type`, because a wrong guess would silently mislabel detections.
    """
    first: tuple[Path, T] | None = None
    for candidate in candidates:
        try:
            result = read_candidate(candidate)
        except FileError:
            continue
        first = first or (candidate, result)
        if key(result) != key(first[1]):
            cause = f"both {first[0].name} and {candidate.name} match it"
            raise error_type(weights_path, cause, cli_hint=f"choose one with {flag}")
    return first[1] if first else None
