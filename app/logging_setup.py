"""Logging to a rotating file in the cache directory and, with `--verbose`, to standard error."""

import logging
import os
import re
import sys
from contextlib import closing
from pathlib import Path
lazy from logging.handlers import RotatingFileHandler

from model.files import get_cache_directory
lazy from model.video.stream_urls import redact_url

MAX_LOG_BYTES = 1_000_000
_PACKAGE_LOGGER_NAMES = ("app", "model")
# A password may contain spaces, so the match extends to the end of the line.
_URL_PATTERN = re.compile(r"(?:rtsp|rtmp|http)s?://.*", re.IGNORECASE)

_logger = logging.getLogger(__name__)


def get_log_path() -> Path:
    return get_cache_directory("logs") / "errors.log"


def configure_logging(verbose: bool = False) -> None:
    """Write INFO and higher records to the log file; with `verbose`, also write all records to stderr."""
    for name in _PACKAGE_LOGGER_NAMES:
        logger = logging.getLogger(name)
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        logger.handlers = [_LogFileHandler()]
        if verbose:
            stderr_handler = logging.StreamHandler(sys.stderr)
            stderr_handler.setFormatter(_FORMATTER)
            logger.addHandler(stderr_handler)


def log_unexpected_error(error: BaseException) -> str:
    """Log the traceback of `error` and return a message for the user that names the log file."""
    if not logging.getLogger("app").handlers:  # Worker processes do not start through `app.cli.main`.
        configure_logging()
    _logger.error("Unexpected error", exc_info=error)
    message = f"Unexpected error ({type(error).__name__}: {_redact_urls(str(error))})."
    path = get_log_path()
    return f"{message} The details are in {path}." if os.access(path, os.W_OK) else message


def _redact_urls(text: str) -> str:
    return _URL_PATTERN.sub(lambda match: redact_url(match[0]), text)


class _RedactingFormatter(logging.Formatter):
    """Removes credentials from stream URLs, in tracebacks too."""

    def format(self, record: logging.LogRecord) -> str:
        return _redact_urls(super().format(record))


_FORMATTER = _RedactingFormatter("{asctime} {levelname} {name}: {message}", "%Y-%m-%d %H:%M:%S %z", "{")


class _LogFileHandler(logging.Handler):
    """Opens the rotating file once per record.

    Several processes share the file, and Windows cannot rotate it while one of them has it open. A run
    that logs nothing creates nothing.
    """

    def __init__(self) -> None:
        super().__init__(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        path = get_log_path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            handler = RotatingFileHandler(
                path, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
            )
            with closing(handler):
                handler.namer = lambda _: str(path.with_suffix(".old.log"))
                handler.setFormatter(_FORMATTER)
                handler.emit(record)
        except OSError:
            if record.levelno >= logging.ERROR:
                print(_FORMATTER.format(record), file=sys.stderr)
