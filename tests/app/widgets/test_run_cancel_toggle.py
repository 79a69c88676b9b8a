from PySide6.QtCore import Qt

from app.state.jobs import Job
from app.widgets.run_cancel_toggle import RunCancelToggle


def test_button_starts_a_job_when_idle_and_cancels_it_while_running(qtbot):
    jobs = []
    toggle = RunCancelToggle(lambda: jobs.append(Job("Searching")), lambda: next(iter(jobs), None), "Search")
    qtbot.addWidget(toggle.button)
    qtbot.addWidget(toggle.progress_bar)
    toggle.refresh("Find", can_start=True)
    assert (toggle.button.text(), toggle.progress_bar.isVisible()) == ("Find", False)

    qtbot.mouseClick(toggle.button, Qt.MouseButton.LeftButton)
    toggle.refresh("Find", can_start=False)
    assert (toggle.button.text(), toggle.progress_bar.isVisible()) == ("Cancel", True)

    qtbot.mouseClick(toggle.button, Qt.MouseButton.LeftButton)
    assert [job.is_cancelled for job in jobs] == [True]
    jobs.clear()
    toggle.refresh("Find", can_start=False)
    assert not toggle.button.isEnabled()
