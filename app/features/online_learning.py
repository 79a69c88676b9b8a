"""The commands and prompts of online learning and Find similar."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt

from app.commands import Command, MenuSection
from app.features import FeatureContext
from app.state.jobs import JobSlot
from model.inference.catalog import DINOV2
lazy from model.inference.download import download_model

_BACKBONE_TOPIC = "learning backbone"
_RUN_TOPIC = "learned run"
_TRAINING_SECONDS = 60


def install_feature(context: FeatureContext) -> dict[str, Command]:
    workspace = context.workspace
    learning = workspace.learning
    prompts = _LearningPrompts(context)
    return {
        "find_similar": Command(
            "Find similar objects",
            workspace.find_similar.find_similar,
            ("Shift+F",),
            menu=MenuSection.DRAW,
            is_enabled=lambda: workspace.editing.can_edit,
        ),
        "toggle_learning": Command(
            "Learn while labeling",
            lambda: learning.set_enabled(not learning.is_enabled),
            menu=MenuSection.LEARNING,
            is_checked=lambda: learning.is_enabled,
        ),
        "toggle_dinov2_learning": Command(
            f"Learn with {DINOV2.title}",
            prompts.toggle_dinov2,
            menu=MenuSection.LEARNING,
            is_enabled=lambda: learning.is_enabled,
            is_checked=lambda: learning.uses_dinov2,
        ),
        "save_learned_model": Command(
            "Save the learned model as a run",
            learning.save_run,
            menu=MenuSection.LEARNING,
            is_enabled=lambda: learning.status,
        ),
    }


class _LearningPrompts(QObject):
    """Offers DINOv2 once, when the bundled features save little, and the next steps for a saved run."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context.window)
        self._workspace = context.workspace
        self._learning = context.workspace.learning
        self._notifications = context.workspace.notifications
        self._download_slot = JobSlot(context.workspace.jobs)
        self._learning.changed.connect(self._on_learning_changed)
        self._learning.run_saved.connect(self._on_run_saved)

    def toggle_dinov2(self) -> None:
        if DINOV2.is_downloaded:
            self._set_dinov2_enabled(not self._learning.uses_dinov2)
        else:
            self._offer_dinov2(f"{DINOV2.title} may need fewer images, but is slower.")

    def _set_dinov2_enabled(self, is_enabled: bool) -> None:
        self._learning.set_dinov2_enabled(is_enabled)
        if not self._learning.is_needed():
            self._notifications.show_info(
                "Learning is paused, because the current model has every class. Select Starter to resume it.",
                topic=_BACKBONE_TOPIC,
            )

    def _on_learning_changed(self) -> None:
        settings = self._workspace.settings
        status = self._learning.status
        if settings.was_dinov2_offered or self._learning.uses_dinov2:
            return
        if status and status.savings.has_weak_features:
            self._offer_dinov2(f"The proposals save little on these images. {DINOV2.title} may do better.")

    def _offer_dinov2(self, introduction: str) -> None:
        self._workspace.settings.was_dinov2_offered = True
        if DINOV2.is_downloaded:
            action = ("Use it", partial(self._set_dinov2_enabled, True))
            self._notifications.show_prompt(introduction, action, topic=_BACKBONE_TOPIC)
        elif not self._download_slot.is_running:
            self._notifications.show_prompt(
                f"{introduction} It is a download of {DINOV2.byte_count / 1e6:.0f} MB from huggingface.co "
                "(Apache-2.0), and then works offline.",
                ("Download", self._download_dinov2),
                topic=_BACKBONE_TOPIC,
            )

    def _download_dinov2(self) -> None:
        self._download_slot.start_job(
            f"Downloading {DINOV2.title}",
            lambda progress: download_model(DINOV2, progress),
            lambda _: self._set_dinov2_enabled(True),
        )

    def _on_run_saved(self, path: Path) -> None:
        training = self._workspace.training
        training.history.refresh()
        training.started.connect(self._dismiss_run_prompt, Qt.ConnectionType.UniqueConnection)
        base_model = training.history.get_detector_config(str(path))

        def continue_training() -> None:
            create_options = training.create_options_factory(_TRAINING_SECONDS)
            training.start_training(
                lambda output_path: replace(create_options(output_path), base_model=base_model)
            )

        self._notifications.show_prompt(
            f"Saved the learned model as “{path.stem}”. Select it as the model to evaluate or export it.",
            ("Use it", partial(self._workspace.detection.switch_model, str(path))),
            (f"Train from it for {_TRAINING_SECONDS} s", continue_training),
            topic=_RUN_TOPIC,
        )

    def _dismiss_run_prompt(self) -> None:
        self._notifications.clear_topic(_RUN_TOPIC)
