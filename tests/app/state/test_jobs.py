import threading

import pytest

from app.state.jobs import JobManager, JobSlot
from app.state.notifications import Notifications
from model.errors import BoxwrightError

TIMEOUT_MS = 60_000


@pytest.fixture
def notifications(qapp):
    return Notifications()


@pytest.fixture
def jobs(notifications):
    manager = JobManager(notifications)
    yield manager
    manager.close()


def start_recorded_job(slot, name, task, calls):
    """Start `task` in `slot`, and append each callback's name and argument to `calls`."""
    return slot.start_job(
        name,
        task,
        on_success=lambda result: calls.append((name, "success", result)),
        on_error=lambda error: calls.append((name, "error", str(error))),
        on_finished=lambda: calls.append((name, "finished", slot.job)),
        on_cancel=lambda: calls.append((name, "cancel", None)),
    )


def raise_error(_progress):
    raise BoxwrightError("no space")


@pytest.mark.parametrize(
    ("task", "expected"), [(lambda _: 7, ("job", "success", 7)), (raise_error, ("job", "error", "no space"))]
)
def test_slot_is_emptied_before_its_callbacks_run(qtbot, jobs, task, expected):
    calls = []
    start_recorded_job(JobSlot(jobs), "job", task, calls)
    qtbot.waitUntil(lambda: not jobs.running_jobs, timeout=TIMEOUT_MS)
    assert calls == [("job", "finished", None), expected]


@pytest.mark.parametrize("first_task", [lambda _: 1, raise_error])
def test_starting_a_job_discards_the_outcome_of_the_previous_one(qtbot, jobs, notifications, first_task):
    slot = JobSlot(jobs)
    calls = []
    first_job = start_recorded_job(slot, "first", first_task, calls)
    start_recorded_job(slot, "second", lambda _: 2, calls)
    first_job.cancel()
    qtbot.waitUntil(lambda: not jobs.running_jobs, timeout=TIMEOUT_MS)
    assert calls == [("second", "finished", None), ("second", "success", 2)]
    assert notifications.by_topic == {}


def test_cancelling_empties_the_slot_at_once_and_discards_a_late_result(qtbot, jobs):
    slot = JobSlot(jobs)
    calls = []
    may_finish = threading.Event()
    start_recorded_job(slot, "job", lambda _: may_finish.wait(), calls).cancel()
    expected = [("job", "finished", None), ("job", "cancel", None)]
    assert calls == expected
    may_finish.set()
    qtbot.waitUntil(lambda: not jobs.running_jobs, timeout=TIMEOUT_MS)
    assert calls == expected


def test_error_without_a_handler_is_shown_as_a_notification(qtbot, jobs, notifications):
    JobSlot(jobs).start_job("job", raise_error, on_success=lambda _: None)
    qtbot.waitUntil(lambda: not jobs.running_jobs, timeout=TIMEOUT_MS)
    assert [notification.text for notification in notifications.by_topic.values()] == ["no space"]
