import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis.extra.numpy import arrays, floating_dtypes, integer_dtypes

from model.images import read_image
from model.images.scaling import compute_robust_range, scale_to_uint8

OBJECT = np.s_[40:44, 60:64]


def create_scene(background=7200, contrast=600):
    """Return a noisy background with an object that covers less than 0.1 % of it."""
    scene = np.random.default_rng(0).normal(background, contrast / 50, (128, 160))
    scene[OBJECT] += contrast
    return scene


@pytest.fixture
def read_gray(tmp_path):
    def read_gray(samples, scaling="robust", **options):
        tifffile.imwrite(tmp_path / "a.tif", samples, **options)
        return read_image(tmp_path / "a.tif", scaling=scaling).pixels[..., 0].astype(int)

    return read_gray


@pytest.mark.parametrize(
    ("dtype", "background", "contrast"),
    [
        ("u2", 7200, 600),
        ("i2", -900, 500),
        ("f4", -25, 12),
        ("f4", 295, 15),
        ("f8", 1e-6, 1e-7),
        ("u4", 1e6, 1e4),
    ],
)
def test_narrow_range_is_stretched(read_gray, dtype, background, contrast):
    gray = read_gray(create_scene(background, contrast).astype(dtype))
    assert gray[OBJECT].min() - np.median(gray) > 128
    assert gray.std() > 15


@pytest.mark.parametrize("outlier", [65535, 0, -9999, 3e38, np.nan, np.inf])
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("is_well_exposed", [False, True])
def test_outlier_pixels_do_not_change_the_others(read_gray, outlier, size, is_well_exposed):
    scene = (np.tile(np.linspace(100, 4000, 160), (128, 1)) if is_well_exposed else create_scene()).astype(
        "f4"
    )
    expected = read_gray(scene)
    scene[:size, 9 : 9 + size] = outlier
    assert np.abs(read_gray(scene) - expected)[size:].max() <= 2


@pytest.mark.parametrize("fill_value", [0, -9999, np.nan, -3.4e38, 1234])
def test_no_data_border_does_not_flatten_the_scene(read_gray, fill_value):
    scene = create_scene().astype("f4")
    expected = read_gray(scene)
    no_data_tag = (42113, "s", 0, "1234", True)
    gray = read_gray(np.pad(scene, 40, constant_values=fill_value), extratags=[no_data_tag])
    assert np.abs(gray[40:-40, 40:-40] - expected).max() <= 6
    assert not gray[:40].any()


def test_preview_has_the_same_levels_as_full_resolution(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", create_scene().astype("u2").repeat(2, 0).repeat(2, 1))
    assert np.array_equal(
        read_image(tmp_path / "a.tif", 160).pixels, read_image(tmp_path / "a.tif").pixels[::2, ::2]
    )


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [("u2", [7200, 7800], [28, 30]), ("f4", [-3, 0.5], [0, 128]), ("i4", [35000, 70000], [128, 255])],
)
def test_bit_depth_scaling_is_that_of_release_0_1(read_gray, dtype, values, expected):
    assert read_gray(np.array([values], dtype), "bit_depth").tolist() == [expected]


def test_ensure_scaling_decodes_only_deep_images_again(tmp_path):
    samples = np.full((8, 8, 3), 3822, np.uint16)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(samples))
    (tmp_path / "plain.png").write_bytes(imagecodecs.png_encode(samples.astype(np.uint8)))
    deep = read_image(tmp_path / "deep.png", 4)
    plain = read_image(tmp_path / "plain.png")
    assert deep.ensure_scaling("robust") is deep
    assert plain.ensure_scaling("bit_depth") is plain
    assert deep.pixels.max() == 238
    assert deep.ensure_scaling("bit_depth").ensure_resolution(8).pixels.max() == 3822 >> 8


@pytest.mark.filterwarnings("error")
@given(arrays(floating_dtypes() | integer_dtypes(), (5, 7, 1)))
def test_scaling_is_monotonic_for_any_samples(samples):
    gray = scale_to_uint8(samples, compute_robust_range(samples))
    is_ordinary = np.isfinite(samples)
    assert (np.diff(gray[is_ordinary][np.argsort(samples[is_ordinary])].astype(int)) >= 0).all()
