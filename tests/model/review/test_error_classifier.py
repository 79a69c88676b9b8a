import numpy as np
import pytest

from model.review.error_classifier import ErrorClassifier


@pytest.mark.parametrize("error_rate", [0.01, 0.1])
def test_probabilities_match_the_analytic_posterior_of_a_gaussian_mixture(error_rate):
    rng = np.random.default_rng(0)
    real = rng.normal(4 * (np.arange(5000) < 5000 * error_rate))
    classifier = ErrorClassifier.fit(real[:, None], rng.normal(4, 1, (2000, 1)), expected_error_count=50)
    probabilities = classifier.predict_probabilities(real[:, None])
    odds = error_rate / (1 - error_rate) * np.exp(4 * real - 8)
    expected = odds / (1 + odds)
    assert probabilities.sum() == pytest.approx(expected.sum(), rel=0.3)
    assert np.abs(probabilities - expected).sum() < 0.35 * expected.sum()
