from types import SimpleNamespace

import pytest

from app.state.dataset.session import DatasetSession
from app.state.incremental_result import IncrementalResult
from app.state.jobs import JobManager
from app.state.notifications import Notifications
from model.errors import BoxwrightError

TIMEOUT_MS = 60_000


class UpdateLog(IncrementalResult[list]):
    """A result whose value lists the updates applied to it."""

    def _create_update_task(self, dataset, changes, *, is_inline):
        value = [*self.value, (sorted(changes.image_ids), changes.affects_all_images, is_inline)]
        return lambda _: value

    def _can_update_inline(self, dataset):
        return True


@pytest.fixture
def state(qtbot, pets_root):
    notifications = Notifications()
    jobs = JobManager(notifications)
    session = DatasetSession(jobs, notifications)
    result = UpdateLog(session, jobs, update_title="Updating")

    def wait_until_idle():
        qtbot.waitUntil(lambda: not jobs.running_jobs, timeout=TIMEOUT_MS)

    session.open_dataset(pets_root)
    wait_until_idle()
    result.compute("Computing", lambda _: [])
    wait_until_idle()
    yield SimpleNamespace(session=session, result=result, wait_until_idle=wait_until_idle)
    jobs.close()
    session.close()


def test_edits_accumulate_while_inactive_and_apply_inline_on_activation(state):
    for image_id in ("a.png", "b.png"):
        state.session.apply_edit("Review", lambda editor, key=image_id: editor.set_reviewed(key, True))
    assert (state.result.value, state.result.is_up_to_date) == ([], False)
    state.result.set_active(True)
    assert state.result.value == [(["a.png", "b.png"], False, True)]
    assert state.result.is_up_to_date


def test_cancelled_update_keeps_its_invalidations_for_the_next_one(state):
    state.result.set_active(True)
    state.result.invalidate_images("abcd")
    state.result.job.cancel()
    state.wait_until_idle()
    assert (state.result.value, state.result.is_up_to_date) == ([], False)
    state.result.invalidate_images("e")
    state.wait_until_idle()
    assert state.result.value == [(list("abcde"), False, False)]


def test_edit_during_a_computation_is_applied_to_its_result(state):
    state.result.set_active(True)
    state.result.compute("Computing", lambda _: ["computed"])
    state.result.invalidate_images(["a.png"])
    state.wait_until_idle()
    assert state.result.value == ["computed", (["a.png"], False, True)]


def test_background_edit_that_overlaps_a_computation_invalidates_all_images(state):
    state.result.set_active(True)
    state.result.compute("Computing", lambda _: [])
    state.session.apply_edit_in_background("Editing", lambda *_: None)
    state.wait_until_idle()
    assert state.result.value == [([], True, False)]


def test_failed_computation_keeps_the_previous_value_and_reports_the_error(state):
    def raise_error(_progress):
        raise BoxwrightError("no model")

    state.result.compute("Computing", raise_error)
    state.wait_until_idle()
    assert (state.result.value, state.result.error_message) == ([], "no model")
