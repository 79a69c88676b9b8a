"""Counts the features that a monkey run exercises, to show how much a run without failures has covered."""

from collections import Counter

from app.state.workspace import Workspace
from model.data.editing.editor import ChangeEvent


def connect_event_counters(workspace: Workspace, event_counts: Counter[str]) -> None:
    """Increment `event_counts` on each job, edit, video frame, finished run, and switch during a long job."""
    counted_objects = set[object]()
    learning_status = workspace.learning.status

    def count_once(instance: object, name: str) -> None:
        if instance and instance not in counted_objects:
            counted_objects.add(instance)
            event_counts[name] += 1

    def count_switch(subject: str) -> None:
        for title in {job.title for job in workspace.jobs.running_jobs} & {"Training", "Evaluating"}:
            event_counts[f"{subject} switched while {title.lower()}"] += 1

    def on_jobs_changed() -> None:
        for job in workspace.jobs.running_jobs:
            count_once(job, f"job: {job.title.split()[0]}")
        count_once(workspace.detection.int8.detector, "int8 calibrations activated")

    def on_model_changed() -> None:
        if workspace.detection.is_loading:
            count_switch("model")

    def on_edited(change: ChangeEvent) -> None:
        event_counts[f"edit: {change.description.split()[0]}"] += 1
        if dataset := workspace.session.dataset:
            event_counts[f"edits, undos and redos in {dataset.format}"] += 1

    def on_training_changed() -> None:
        run_state = workspace.training.run_state
        if run_state and run_state.result:
            count_once(run_state, "training runs finished")

    def on_learning_changed() -> None:
        nonlocal learning_status
        if workspace.learning.status is not learning_status:
            learning_status = workspace.learning.status
            event_counts["online learning updates"] += learning_status is not None

    workspace.jobs.changed.connect(on_jobs_changed)
    workspace.session.edited.connect(on_edited)
    workspace.session.opened.connect(lambda: count_switch("dataset"))
    workspace.detection.model_changed.connect(on_model_changed)
    workspace.playback.frame_ready.connect(lambda: event_counts.update(["video frames"]))
    workspace.learning.changed.connect(on_learning_changed)
    workspace.training.changed.connect(on_training_changed)
