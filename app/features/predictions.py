"""Opens a predictions file in place of a model."""

from pathlib import Path

from app.commands import Command, MenuSection
from app.features import FeatureContext
from app.state.detection.controller import get_saved_detector_config
from app.state.prediction_file import PredictionFileLoader, PredictionRequest


def install_feature(context: FeatureContext) -> dict[str, Command]:
    workspace = context.workspace
    detection = workspace.detection
    loader = PredictionFileLoader(
        workspace.session,
        workspace.jobs,
        workspace.notifications,
        ask_open_path=context.dialogs.ask_open_path,
        on_loaded=detection.load_model,
        parent=context.window,
    )

    def is_file_in_use() -> bool:
        return bool(detection.config and detection.config.stored_detector)

    def on_predictions_requested(request: Path | PredictionRequest) -> None:
        loader.load_file(PredictionRequest(request) if isinstance(request, Path) else request)

    def on_dataset_opened() -> None:
        # The predictions belong to the previous dataset's images.
        if is_file_in_use():
            detection.load_model(get_saved_detector_config(workspace.settings))

    def on_images_changed() -> None:
        if is_file_in_use():
            loader.reload_file()

    workspace.predictions_requested.connect(on_predictions_requested)
    workspace.predictions_dialog_requested.connect(loader.select_file)
    workspace.session.opened.connect(on_dataset_opened)
    workspace.session.images_changed.connect(on_images_changed)
    return {
        "open_predictions": Command(
            "Open predictions…",
            loader.select_file,
            menu=MenuSection.MODEL,
            is_enabled=lambda: workspace.session.dataset,
        )
    }
