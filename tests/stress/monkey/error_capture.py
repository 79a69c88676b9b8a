"""Records exceptions that would otherwise go unnoticed, and blocks access to the network and cameras."""

import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn
from unittest.mock import patch

from app.state.display.playback import PlaybackController
from app.workers.threads import call_catching
from model.errors import BoxwrightError, OperationCancelledError
from model.inference.catalog import CATALOG


@contextmanager
def capture_unexpected_errors() -> Iterator[list[str]]:
    """Yield a list that receives the traceback of each unexpected exception, from any thread."""
    tracebacks: list[str] = []

    def record_error(error: BaseException | None) -> None:
        tracebacks.append("".join(traceback.format_exception(error)))

    def call_and_record(function: Callable[[], object]) -> object:
        # The window discards stale results, and shows some errors only as a missing thumbnail.
        result = call_catching(function)
        if isinstance(result, Exception) and not isinstance(result, BoxwrightError | OperationCancelledError):
            record_error(result)
        return result

    with (
        warnings.catch_warnings(action="error", category=RuntimeWarning),
        patch.object(sys, "excepthook", lambda _type, error, _traceback: record_error(error)),
        patch.object(sys, "unraisablehook", lambda arguments: record_error(arguments.exc_value)),
        patch.object(threading, "excepthook", lambda arguments: record_error(arguments.exc_value)),
        patch("app.workers.threads.call_catching", call_and_record),
    ):
        yield tracebacks


@contextmanager
def block_external_access() -> Iterator[None]:
    """Make any attempt to download a model, or to open a camera or stream, raise `AssertionError`."""

    def reject_access(*_: object) -> NoReturn:
        raise AssertionError("the monkey must not open a camera, a stream or a download")

    entries_without_urls = {name: replace(entry, urls=("",)) for name, entry in CATALOG.items() if entry.urls}
    with (
        patch.dict(CATALOG, entries_without_urls),
        patch("model.inference.download.download_model", reject_access),
        patch("app.panels.camera_menu.CaptureClient", reject_access),
        patch.multiple(PlaybackController, open_camera=reject_access, open_stream=reject_access),
    ):
        yield
