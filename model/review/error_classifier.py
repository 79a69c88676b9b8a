"""Positive-unlabeled learning: error probabilities from simulated errors and real data.

The real examples are a mixture of correct ones and an unknown number of errors. A logistic regression ranks
them. Real errors rank as simulated ones do, so if there are N, an example that accounts for a fraction F of
the simulated errors is an error with probability N × F.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray

_L2_PENALTY = 1.0
_MIN_FEATURE_SCALE = 0.2
"""Features are logarithms or fractions. Standardizing a nearly constant one would amplify its noise."""
_NEWTON_STEP_COUNT = 20
_EPSILON = 1e-3
_TIE_BREAK_FRACTION = 0.05
"""Isotonic regression is piecewise constant, so this slight slope keeps the order of the scores."""
_QUARTILES = np.array([0.75, 0.5, 0.25])


@dataclass(frozen=True, eq=False)
class ErrorClassifier:
    """A linear score for one type of error, and its isotonic calibration."""

    weights: FloatArray
    knot_scores: FloatArray
    """In ascending order."""
    knot_probabilities: FloatArray

    @classmethod
    def fit(
        cls,
        real_features: FloatArray,
        simulated_features: FloatArray,
        *,
        expected_error_count: float,
        can_exceed_expectation: bool = True,
    ) -> Self:
        """Fit to (N, features) real examples and (M, features) simulated errors.

        The number of real errors is taken to be at most `expected_error_count`, unless the data shows more
        and `can_exceed_expectation` is set.
        """
        if not len(simulated_features) or not len(real_features):
            # An error that cannot be simulated, such as a wrong class among one class, cannot occur.
            return cls(np.zeros(real_features.shape[1]), np.zeros(1), np.zeros(1))
        weights = _fit_weights(real_features, simulated_features, expected_error_count)
        simulated_scores = np.sort(simulated_features @ weights)
        real_scores = np.sort(real_features @ weights)
        max_count, extrapolated_count = _estimate_error_count(real_scores, simulated_scores)
        error_count = min(max_count, max(expected_error_count, extrapolated_count * can_exceed_expectation))

        # Each real example accounts for the simulated errors from its own score down to the next lower one.
        knot_scores, tie_counts = np.unique_counts(real_scores[real_scores >= simulated_scores[0] - 1])
        cumulative_counts = simulated_scores.searchsorted(knot_scores + _EPSILON**2)
        fractions = np.diff(cumulative_counts, prepend=0) / len(simulated_scores)
        probabilities = np.minimum(error_count * _fit_isotonic(fractions, tie_counts), 1)
        probabilities *= 1 - _TIE_BREAK_FRACTION * (1 - cumulative_counts / len(simulated_scores))
        knot_scores = np.append(simulated_scores[0] - 2, knot_scores)
        probabilities = np.append(0, probabilities)
        # A later edit can produce a score that only simulated errors had.
        if (median_score := np.median(simulated_scores)) > knot_scores[-1] + _EPSILON:
            return cls(weights, np.append(knot_scores, median_score), np.append(probabilities, 1))
        return cls(weights, knot_scores, probabilities)

    def predict_probabilities(self, features: FloatArray) -> FloatArray:
        """Return the (N,) probabilities that (N, features) real examples are errors."""
        return np.interp(features @ self.weights, self.knot_scores, self.knot_probabilities)


def _fit_weights(
    real_features: FloatArray, simulated_features: FloatArray, expected_error_count: float
) -> FloatArray:
    """Return the weights of a ridge logistic regression of simulated against real examples.

    Its odds are capped at the ratio of simulated to expected real errors, so real errors are not outliers.
    """
    features = np.vstack([real_features, simulated_features])
    scales = np.maximum(features.std(axis=0), _MIN_FEATURE_SCALE)
    terms = np.column_stack([(features - features.mean(axis=0)) / scales, np.ones(len(features))])
    is_simulated = np.arange(len(features)) >= len(real_features)
    penalties = np.append(np.full(len(scales), _L2_PENALTY), _EPSILON)
    log_ratio = np.log(expected_error_count / len(simulated_features))
    parameters = np.zeros(terms.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        logits = -np.logaddexp(log_ratio, -terms @ parameters)
        jacobian = terms * (1 - np.exp(logits + log_ratio))[:, None]
        predicted = np.exp(-np.logaddexp(0, -logits))
        gradient = jacobian.T @ (predicted - is_simulated) + penalties * parameters
        hessian = (jacobian.T * (predicted * (1 - predicted))) @ jacobian + np.diag(penalties)
        step = np.linalg.solve(hessian, gradient)
        parameters -= step / max(np.abs(step).max(), 1)
    return parameters[:-1] / scales


def _estimate_error_count(real_scores: FloatArray, simulated_scores: FloatArray) -> tuple[float, float]:
    """Return an upper bound and an estimate of the number of errors, from scores in ascending order.

    If every real example above a quartile of the simulated errors were an error, their total would follow.
    False alarms thin out toward higher scores, so the estimate extrapolates these totals to the top.
    """
    thresholds = np.quantile(simulated_scores, _QUARTILES, method="lower") - _EPSILON**2
    real_counts = len(real_scores) - real_scores.searchsorted(thresholds)
    simulated_fractions = 1 - simulated_scores.searchsorted(thresholds) / len(simulated_scores)
    totals = (real_counts + 1) / simulated_fractions
    intercepts = totals[:-1] - np.diff(totals) * np.arange(1, len(totals))
    return float(totals.min()), float(intercepts.max())


def _fit_isotonic(sums: FloatArray, counts: NDArray[np.intp]) -> FloatArray:
    """Return the non-decreasing least-squares fit of `sums / counts`, by pooling adjacent violators."""
    blocks: list[tuple[float, int, int]] = []
    for total, count in zip(sums.tolist(), counts.tolist(), strict=True):
        length = 1
        while blocks and blocks[-1][0] * count >= total * blocks[-1][1]:
            previous_total, previous_count, previous_length = blocks.pop()
            total += previous_total
            count += previous_count
            length += previous_length
        blocks.append((total, count, length))
    return np.array([total / count for total, count, length in blocks for _ in range(length)])
