import numpy as np
import pytest

from model.inference.quantization.weight_quantization import quantize_kernel


@pytest.mark.parametrize("seed", range(5))
def test_quantize_kernel_compensates_rounding_error_and_bounds_pair_sums(seed):
    kernel = np.random.default_rng(seed).normal(size=(64, 16, 3, 3)).astype(np.float32)
    int8_kernel, scales = quantize_kernel(kernel)
    levels = kernel / scales
    assert np.abs(int8_kernel - levels).max() < 1
    assert np.abs(int8_kernel[:, ::2].astype(int) + int8_kernel[:, 1::2]).max() <= 128
    nearest_rounding_error = (np.rint(levels) - levels).sum(axis=(2, 3)).std()
    assert (int8_kernel - levels).sum(axis=(2, 3)).std() < 0.6 * nearest_rounding_error
