"""The sentences that report how a training run ended."""

from app.state.training.run_state import TrainingRunState, format_score_change
from app.text_format import format_count
from model.training.data.snapshot import MIN_RECOMMENDED_VALIDATION_IMAGES
from model.training.events import TrainingResult


def format_outcome(run: TrainingRunState, *, is_dataset_open: bool, is_model_loaded: bool) -> str:
    """Describe a finished run, given whether its dataset is open and whether its model is the current one."""
    result = run.result
    path = run.checkpoint_path
    if run.error_message:
        return run.error_message
    if path is None or not (result or run.best_validation):
        return "Stopped before there was a model to keep."
    if result is None:
        return f"Stopped. The best model so far is kept as “{path.stem}”."
    prefix = "" if is_dataset_open else f"Trained on {run.dataset.root.name}. "
    if result.was_stopped:
        prefix += "Stopped early. "
    elif result.is_undertrained:
        usage = "is in use, as it beats the base model" if is_model_loaded else "is not in use"
        return (
            f"{prefix}Too little time: the model is still weak after {result.epochs:.1f} epochs, "
            f"so train for longer. “{path.stem}” {usage}."
        )
    if is_model_loaded:
        return f"{prefix}“{path.stem}” is in use. Its best threshold is {result.after.best_threshold:.2f}."
    if result.has_improved:
        return f"{prefix}“{path.stem}” scores better than the model it started from. It is not in use."
    advice = "Try more labels or more time."
    if result.validation_image_count < MIN_RECOMMENDED_VALIDATION_IMAGES:
        advice = "On so few images the difference may not be significant, so try it on some others."
    return f"{prefix}“{path.stem}” has no better mAP50:95, and is not in use. {advice}"


def format_score_summary(result: TrainingResult) -> str:
    """Report mAP50 and mAP50:95 before and after training."""
    return (
        f"mAP50 {format_score_change(result.before.map50, result.after.map50)} and "
        f"mAP50:95 {format_score_change(result.before.map50_95, result.after.map50_95)}, "
        f"on {format_count(result.validation_image_count, 'validation image')}."
    )
