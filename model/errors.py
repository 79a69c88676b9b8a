"""User-facing exception types, and the progress and cancellation protocol of long operations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_CAUSE_LENGTH = 600


class BoxwrightError(Exception):
    """An expected failure, whose message is shown to the user unchanged.

    Callers branch on the exception's type, never on its text. Advice that names a command-line flag goes in
    `cli_hint`, which the command line appends and the window omits.
    """

    def __init__(self, *args: object, cli_hint: str = "") -> None:
        super().__init__(*args)
        self.cli_hint = cli_hint


class FileError(BoxwrightError):
    """An error that names a file and the cause. `detail` is a library's own message, if there is one."""

    def __init__(self, path: Path | str, cause: str, *, detail: str = "", cli_hint: str = "") -> None:
        self.path = path
        self.cause = _sanitize_message(cause)
        self.detail = _sanitize_message(detail)
        super().__init__(path, self.cause, cli_hint=cli_hint)

    def __str__(self) -> str:
        message = f"{self.path}: {self.cause}"
        return f"{message} ({self.detail})" if self.detail else message


class ImageDecodeError(FileError):
    """An image whose format is recognized but whose data is truncated or corrupt."""


class CfgError(FileError):
    """Darknet weights whose cfg file is missing, ambiguous, invalid or of another architecture."""


class QuantizationRejectedError(BoxwrightError):
    """INT8 could not be calibrated, or its results differ too much from FP32."""

    def __init__(self, reason: str, *, cli_hint: str = "") -> None:
        super().__init__(reason, cli_hint=cli_hint)
        self.reason = reason

    def __str__(self) -> str:
        return f"INT8 was rejected: {self.reason}"


class DivergenceError(BoxwrightError):
    """The training loss became NaN or infinite."""


class OperationCancelledError(Exception):
    """Raised by a progress callback to cancel the operation that called it."""


ProgressCallback = Callable[[int, int], None]
"""Called often with (done, total), where a total of 0 is unknown. May raise `OperationCancelledError`."""


def ignore_progress(done: int, total: int) -> None:
    """Do nothing: the `ProgressCallback` of callers that neither show progress nor cancel."""


def check_cancelled(progress: ProgressCallback) -> None:
    """Let `progress` raise `OperationCancelledError` during a step of unknown length."""
    progress(0, 0)


@contextmanager
def wrap_os_errors(path: Path | str) -> Iterator[None]:
    """Re-raise any `OSError` as a `FileError` for `path`."""
    try:
        yield
    except OSError as error:
        raise FileError(path, error.strerror or str(error)) from error


def escape_control_characters(text: str) -> str:
    """Replace each non-printable character with its Python escape sequence, such as `\\x1b`."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _sanitize_message(message: str) -> str:
    """Reduce `message`, which may quote any part of a corrupt file, to one short printable line."""
    if len(message) > 2 * _MAX_CAUSE_LENGTH:
        message = message[:_MAX_CAUSE_LENGTH] + message[-_MAX_CAUSE_LENGTH:]
    line = escape_control_characters(message)
    half_length = _MAX_CAUSE_LENGTH // 2
    return line if len(line) <= _MAX_CAUSE_LENGTH else f"{line[: half_length - 1]}…{line[-half_length:]}"
