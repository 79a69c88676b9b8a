import numpy as np
import pytest

from model.evaluation.bootstrap import compute_bootstrap_intervals, compute_weighted_maps
from tests.support.metrics_factories import compute_sample_metrics, create_noisy_samples


def compute_noisy_metrics(image_count, **options):
    return compute_sample_metrics(create_noisy_samples(image_count, **options))


def test_weighted_map_equals_the_map_of_repeated_images():
    samples = create_noisy_samples(8)
    weights = [2, 0, 1, 3, 0, 1, 0, 1]
    repeated_samples = [sample for sample, count in zip(samples, weights, strict=True) for _ in range(count)]
    expected = compute_sample_metrics(repeated_samples)
    maps = compute_weighted_maps(compute_sample_metrics(samples), np.array([weights], np.int32))
    assert maps[0] == pytest.approx([expected.map50, expected.map50_95])


def test_interval_width_matches_the_sampling_distribution():
    standard_error = np.std([compute_noisy_metrics(20, seed=seed).map50 for seed in range(40)])
    metrics = compute_noisy_metrics(20)
    lower, upper = compute_bootstrap_intervals(metrics).map50
    assert lower < metrics.map50 < upper
    assert upper - lower == pytest.approx(2 * 1.96 * standard_error, rel=0.35)
    large_set_interval = compute_bootstrap_intervals(compute_noisy_metrics(320)).map50
    assert np.ptp(large_set_interval) == pytest.approx((upper - lower) / 4, rel=0.35)


def test_too_few_images_give_no_interval():
    assert compute_bootstrap_intervals(compute_noisy_metrics(4)) is None


def test_difference_interval_uses_paired_resamples():
    accurate = compute_noisy_metrics(20, noise_pixels=2)
    inaccurate = compute_noisy_metrics(20, noise_pixels=4)
    assert compute_bootstrap_intervals(accurate, baseline=inaccurate).map50_95[0] > 0
    assert compute_bootstrap_intervals(accurate, baseline=accurate).map50 == (0, 0)
