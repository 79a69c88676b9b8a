"""The `boxwright` command line: run a subcommand, or open the window."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
lazy from importlib import metadata

from app.fast_exit import exit_without_cleanup
from app.logging_setup import configure_logging, log_unexpected_error
from model.errors import BoxwrightError

# Each is a module in this package with `add_arguments(parser)` and `run_command(arguments)`. Only the
# requested one is imported.
COMMANDS = {
    "convert": "copy a dataset into another label format",
    "inspect": "report a dataset's format, classes, splits and problems",
    "split": "assign train, val and test in place, or fix leaks and duplicates",
    "detect": "detect objects in an image, a directory or a video",
    "frames": "extract a video's frames, at an interval or on scene changes",
    "evaluate": "evaluate a model or a COCO results file against a dataset's labels",
    "train": "fine-tune a model on a dataset",
    "audit": "list the likely label errors in a dataset",
    "export": "export a model to ONNX or Darknet",
    "download": "download an official model into the cache",
    "shortcut": "add Boxwright to the desktop's applications (Linux)",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit code.

    With no `argv`, this is the program's entry point: it reads `sys.argv` and exits the process on success.
    """
    _prepare_standard_streams()
    args = list(sys.argv[1:] if argv is None else argv)
    command = args.pop(0) if args and args[0] in COMMANDS else "window"
    module = importlib.import_module(f"{__name__}.{command}")
    parser = _create_parser(command)
    module.add_arguments(parser)
    arguments = parser.parse_args(args)
    configure_logging(arguments.verbose)
    try:
        module.run_command(arguments)
        sys.stdout.flush()
    except BoxwrightError as error:
        message = f"{error}; {error.cli_hint}" if error.cli_hint else str(error)
        print(f"boxwright: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Flushing stdout at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        print(f"boxwright: {log_unexpected_error(error)}", file=sys.stderr)
        return 1
    if argv is None:
        exit_without_cleanup(0)
    return 0


def _prepare_standard_streams() -> None:
    for name in ("stdout", "stderr"):
        # Both are None under pythonw on Windows.
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or class name outside the terminal's encoding must not abort the command.
        sys.stdout.reconfigure(errors="backslashreplace")


def _create_parser(command: str) -> argparse.ArgumentParser:
    if command in COMMANDS:
        summary = COMMANDS[command]
        parser = argparse.ArgumentParser(
            prog=f"boxwright {command}", description=summary[0].upper() + summary[1:]
        )
    else:
        parser = argparse.ArgumentParser(
            prog="boxwright",
            description="Open the window, or run one of the commands below without it.",
            epilog="commands:\n" + "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    parser.add_argument("--verbose", action="store_true", help="print log messages to standard error")
    return parser


class _VersionAction(argparse.Action):
    """Looks up the version on demand, because argparse's own action would slow every launch."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"boxwright {metadata.version('boxwright')}")
        parser.exit()
