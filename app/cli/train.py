"""`boxwright train`: fine-tune a model on a dataset."""

import argparse
import os
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import msgspec

from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.dataset_options import add_dataset_argument, load_ground_truth, print_first_problems
from app.cli.model_options import add_model_options, build_detector_config
from app.preloading import preload_module
from model.errors import BoxwrightError, FileError, OperationCancelledError
from model.evaluation.reporting.tables import format_cell
from model.evaluation.subset import format_exclusion_counts
from model.files import check_output_path
from model.training.data.snapshot import create_snapshot
from model.training.events import (
    StartEvent,
    StepEvent,
    TrainingEvent,
    TrainingResult,
    ValidationEvent,
    WarningEvent,
)
from model.training.launch_environment import LaunchEnvironment
from model.training.loss.config import LOSS_CONFIGS
from model.training.options import TrainingOptions, get_resume_path

# This imports torch, which invalid input should not have to wait for.
lazy from model.training.train import train

_PRINT_INTERVAL_FRACTION = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE.safetensors", help="the checkpoint to write")
    duration_group = parser.add_mutually_exclusive_group()
    duration_group.add_argument(
        "--minutes", type=float, default=1, metavar="N", help="time limit (default: 1)"
    )
    duration_group.add_argument(
        "--epochs", type=int, metavar="N", help="number of epochs, instead of --minutes"
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="random seed; reproducible with --epochs (default: 0)",
    )
    add("--resume", action="store_true", help="resume the interrupted run that was writing --out")
    add(
        "--recipe",
        choices=LOSS_CONFIGS,
        default="default",
        help="the loss; classic is the original YOLOv3 loss",
    )
    add("--no-mirror", action="store_true", help="disable horizontal flip augmentation")
    add(
        "--lr",
        type=float,
        metavar="X",
        help="peak learning rate, relative to each kernel's norm (default: automatic)",
    )
    add("--batch-size", type=int, metavar="N", help="crops per step (default: automatic)")
    add("--freeze", type=int, metavar="N", help="number of leading layers not to train (default: automatic)")
    add("--force", action="store_true", help="overwrite an existing checkpoint or unfinished run")
    add("--json", action="store_true", help="print the result as JSON")
    add_model_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    launch = LaunchEnvironment.from_environment()
    if launch.rank == 0:
        _train_and_report(arguments, launch)
        return
    # Errors are printed by the caller, outside this block.
    with Path(os.devnull).open("w", encoding="utf-8") as null, redirect_stdout(null), redirect_stderr(null):
        _train_and_report(arguments, launch)


def _train_and_report(arguments: argparse.Namespace, launch: LaunchEnvironment) -> None:
    options = TrainingOptions(
        output_path=arguments.out,
        base_model=build_detector_config(arguments),
        seconds=arguments.minutes * 60,
        epochs=arguments.epochs,
        seed=arguments.seed,
        loss_name=arguments.recipe,
        horizontal_flip=not arguments.no_mirror,
        learning_rate=arguments.lr,
        batch_size=arguments.batch_size,
        frozen_layer_count=arguments.freeze,
        calibrate_int8=True,
        resume=arguments.resume or (launch.is_restart and get_resume_path(arguments.out).exists()),
    )
    if options.resume:
        print_message("Resuming with the run's original duration, seed and loss.")
    elif launch.rank == 0:
        _check_checkpoint_path(options, arguments.force)
    dataset = load_ground_truth(arguments)
    snapshot = create_snapshot(dataset, create_progress_reporter("Reading labels"))
    print_first_problems(dataset)
    summary = snapshot.summary
    if summary.excluded_counts:
        print_message(f"Images left out: {format_exclusion_counts(Counter(summary.excluded_counts))}.")
    if summary.error_message:
        raise FileError(arguments.dataset, summary.error_message)
    for warning in summary.warnings:
        print_message(warning)

    # Before the signal handlers, so that Ctrl+C interrupts the import at once.
    preload_module("model.training.train")
    with _handle_stop_signals() as stop_event:
        try:
            result = train(snapshot, options, TrainingEventPrinter(), stop_event.is_set)
        except OperationCancelledError:
            raise BoxwrightError("stopped before training made progress; no model was written") from None
    _print_result(result, as_json=arguments.json)


def _check_checkpoint_path(options: TrainingOptions, force: bool) -> None:
    """Raise `FileError` if a new run would overwrite the base model or, without `force`, any other work."""
    path = options.output_path
    if Path(options.base_model.source).resolve() == path.resolve():
        raise FileError(path, "training starts from this model, so it must not be overwritten")
    if get_resume_path(path).exists() and not force:
        raise FileError(
            path, "its run is unfinished", cli_hint="pass --resume to continue or --force to restart"
        )
    check_output_path(path, force)


@contextmanager
def _handle_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT or SIGTERM sets. A second signal has its previous effect."""
    stop_event = threading.Event()
    previous_handlers = {signum: signal.getsignal(signum) for signum in (signal.SIGINT, signal.SIGTERM)}

    def restore_handlers() -> None:
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)

    def request_stop(*_: object) -> None:
        stop_event.set()
        restore_handlers()

    for signum in previous_handlers:
        signal.signal(signum, request_stop)
    try:
        yield stop_event
    finally:
        restore_handlers()


class TrainingEventPrinter:
    """Prints training events to stderr, with one step event per tenth of the run."""

    def __init__(self) -> None:
        self._next_progress = 0.0

    def __call__(self, event: TrainingEvent) -> None:
        match event:
            case StartEvent():
                print_message(
                    f"Training {event.base_model_name} at {event.input_description} on {event.device} "
                    f"({event.precision}), with {event.training_image_count:,} training and "
                    f"{event.validation_image_count:,} validation images."
                )
                print_message(f"Hyperparameters: {event.settings.description}.")
            case StepEvent() if event.progress >= self._next_progress:
                self._next_progress = event.progress + _PRINT_INTERVAL_FRACTION
                print_message(
                    f"{event.progress:4.0%}  epoch {event.epochs:.1f}  loss {event.loss:.2f}  "
                    f"{event.remaining_seconds:,.0f} s left"
                )
            case ValidationEvent(progress, scores, was_saved):
                line = (
                    f"{progress:4.0%}  mAP50 {format_cell(scores.map50)}  "
                    f"mAP50:95 {format_cell(scores.map50_95)}"
                )
                print_message(f"{line}  saved" if was_saved else line)
            case WarningEvent():
                print_message(event.message)


def _print_result(result: TrainingResult, as_json: bool) -> None:
    if result.was_stopped:
        print_message("Stopped; add --resume to the same command to continue.")
    if result.is_undertrained:
        print_message(f"Too little time: no useful model after {result.epochs:.1f} epochs. Raise --minutes.")
    if not result.has_improved:
        print_message("The new model's mAP50:95 is no better than the base model's.")
    before, after = result.before, result.after
    if as_json:
        print_json(
            {
                "model": result.path.as_posix(),
                **msgspec.to_builtins(after),
                "before": msgspec.to_builtins(before),
                "validation_images": result.validation_image_count,
                "seconds": result.elapsed_seconds,
                "epochs": result.epochs,
                "stopped": result.was_stopped,
                "improved": result.has_improved,
                "undertrained": result.is_undertrained,
                "hyperparameters": msgspec.to_builtins(result.settings),
            }
        )
        return
    metrics = [("mAP50", before.map50, after.map50), ("mAP50:95", before.map50_95, after.map50_95)]
    metrics += [(f"AP50 {name}", before.ap50.get(name, 0), ap) for name, ap in after.ap50.items()]
    rows = [(name, format_cell(float(old)), format_cell(float(new))) for name, old, new in metrics]
    print_table(("validation", "before", "after"), rows)
    print_message(f"Wrote {result.path}; its best confidence threshold is {after.best_threshold:.2f}.")
