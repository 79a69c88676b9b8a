"""The loss and mAP curves of a training run."""

import pytest

from app.panels.train.curves import TrainingCurves
from app.state.training.run_state import TrainingRunState
from model.network.checkpoint import ValidationScores
from model.training.events import StepEvent, ValidationEvent


def test_axes_have_round_limits_and_note_shows_until_first_validation(qtbot):
    curves = TrainingCurves()
    run_state = TrainingRunState(None, None)
    qtbot.addWidget(curves)
    run_state.record_event(ValidationEvent(0, ValidationScores(0.02, 0.01, 0.25, {}), False, ()))
    run_state.record_event(StepEvent(0.4, 9, 1, 714.2))
    curves.show_run(run_state)
    assert (curves.loss.y_max, curves.scores.y_max) == (800, 10)
    assert not curves.note_label.isHidden()
    run_state.record_event(ValidationEvent(0.5, ValidationScores(0.53, 0.2, 0.25, {}), True, ()))
    curves.show_run(run_state)
    assert curves.scores.y_max == pytest.approx(60)
    assert curves.note_label.isHidden()
