import pytest

from model.errors import OperationCancelledError
from model.evaluation.coco.summary import compute_coco_summary
from tests.support.metrics_factories import compute_sample_metrics, create_noisy_samples, run_pycocotools


def test_summary_equals_pycocotools_in_any_working_directory(tmp_path, monkeypatch):
    # A module in the working directory must not shadow the worker process's imports.
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    samples = create_noisy_samples(30)
    summary = compute_coco_summary(compute_sample_metrics(samples).replace_labels(0, None))
    expected = [None if value < 0 else value for value in run_pycocotools(samples[1:]).stats]
    assert list(summary.values()) == pytest.approx(expected)


def test_progress_callback_cancels_the_summary():
    def cancel(completed_count, total_count):
        raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        compute_coco_summary(compute_sample_metrics(create_noisy_samples(3)), cancel)
