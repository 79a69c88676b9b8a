"""Quantizes convolution kernels to INT8, with error-compensated rounding."""

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray

_MAX_LEVEL = 126
_ADJACENT_PIXEL_CORRELATION = 0.8
_MAX_COMPENSATED_CHANNELS = 64
"""With more input channels, the rounding errors average out without compensation."""


def quantize_kernel(kernel: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Quantize an (O, I, K, K) kernel, and return the INT8 values and the (O, 1, 1, 1) scales.

    Without VNNI, a CPU sums the products of two adjacent input channels in a saturating 16-bit register.
    Each scale is therefore large enough that no such pair of weights exceeds 128, even if both round up.
    """
    pair_sums = kernel[:, :-1:2] + kernel[:, 1::2]
    magnitudes = [
        np.abs(values).max(axis=(1, 2, 3), keepdims=True, initial=1e-12) for values in (kernel, pair_sums)
    ]
    scales = np.maximum(*magnitudes) / _MAX_LEVEL
    levels = kernel / scales
    rounded = (
        _round_with_compensation(levels) if kernel.shape[1] <= _MAX_COMPENSATED_CHANNELS else np.rint(levels)
    )
    return np.ascontiguousarray(rounded, np.int8), scales


def split_groups(kernel: FloatArray, groups: int) -> FloatArray:
    """Reshape (O, ...) to (groups, O / groups, ...)."""
    return kernel.reshape(groups, -1, *kernel.shape[1:])


def _round_with_compensation(levels: FloatArray) -> FloatArray:
    """Round each tap in turn, diffusing its error to the remaining taps as in GPTQ.

    The input covariance is modeled as decaying exponentially with the distance between pixels.
    """
    kernel_size = levels.shape[-1]
    distances = np.abs(np.subtract.outer(range(kernel_size), range(kernel_size)))
    correlation = _ADJACENT_PIXEL_CORRELATION**distances
    # Row n holds the optimal weights for distributing tap n's error over the later taps.
    inverse_cholesky = np.linalg.cholesky(np.linalg.inv(np.kron(correlation, correlation)), upper=True)
    taps = levels.reshape(-1, kernel_size * kernel_size).T
    targets = taps.copy()
    for tap, error_weights in enumerate(inverse_cholesky):
        rounded = np.clip(np.rint(targets[tap]), np.floor(taps[tap]), np.ceil(taps[tap]))
        targets -= np.outer(error_weights / error_weights[tap], targets[tap] - rounded)
    return np.rint(targets).T.reshape(levels.shape)
