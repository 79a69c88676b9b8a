"""Exports the current model to ONNX or Darknet files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from app.commands import Command
from app.commands.command import MenuSection
from app.features import FeatureContext
lazy from app.panels.onnx_options_dialog import OnnxOptionsDialog
lazy from model import export as model_export
lazy from model.network.onnx_export import OnnxOptions

_TOPIC = "export"
_UNSUPPORTED_SUFFIX = " (not available for this kind of model)"


def install_feature(context: FeatureContext) -> dict[str, Command]:
    detection = context.workspace.detection

    def is_unsupported() -> bool:
        return detection.info is not None and not detection.info.capabilities.can_export

    def create_command(text: str, run: Callable[[], None]) -> Command:
        return Command(
            text,
            run,
            menu=MenuSection.EXPORT_MODEL,
            is_enabled=lambda: detection.info and not is_unsupported(),
            get_text_suffix=lambda: _UNSUPPORTED_SUFFIX if is_unsupported() else "",
        )

    return {
        "export_onnx": create_command("ONNX…", partial(_export_model, context, "onnx")),
        "export_custom_onnx": create_command("Custom ONNX…", partial(_ask_onnx_options, context)),
        "export_darknet": create_command("Darknet…", partial(_export_model, context, "darknet")),
    }


def _ask_onnx_options(context: FeatureContext) -> None:
    detection = context.workspace.detection
    if detection.info:
        dialog = OnnxOptionsDialog(
            context.window,
            input_size=detection.info.input_size,
            score_threshold=detection.score_threshold,
            iou_threshold=detection.iou_threshold,
        )
        dialog.accepted.connect(lambda: _export_model(context, "onnx", dialog.get_options()))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


def _export_model(context: FeatureContext, format_name: str, onnx_options: OnnxOptions | None = None) -> None:
    """Export the current model as `format_name`, asking before any existing file is overwritten."""
    workspace = context.workspace
    detection = workspace.detection
    notifications = workspace.notifications
    if detection.config is None or detection.info is None:
        return
    # Exports hold float32 weights, whatever precision inference uses.
    config = replace(detection.config, precision="auto")
    suffix = model_export.EXPORT_SUFFIXES[format_name][0]
    output_path = context.dialogs.ask_save_path(
        "Export model", f"{detection.info.name}{suffix}", f"*{suffix}"
    )
    if output_path is None:
        return
    messages: list[str] = []

    def on_success(paths: Sequence[Path]) -> None:
        text = f"Saved {', '.join(path.name for path in paths)} in {output_path.parent}"
        if messages:
            notifications.show_prompt("\n".join([text, *messages]), topic=_TOPIC)
        else:
            notifications.show_info(text)

    def start_export() -> None:
        workspace.jobs.start_job(
            "Exporting the model",
            lambda _: model_export.export_model(
                config, format_name, output_path, onnx_options=onnx_options, on_message=messages.append
            ),
            on_success,
        )

    with notifications.report_errors():
        # The file dialog confirmed overwriting `output_path` only, not the files written beside it.
        paths = model_export.get_export_paths(format_name, output_path)
        if existing_names := [path.name for path in paths if path != output_path and path.exists()]:
            message = f"Exporting would replace {' and '.join(existing_names)} in {output_path.parent}."
            notifications.show_prompt(message, ("Replace", start_export), topic=_TOPIC)
        else:
            start_export()
