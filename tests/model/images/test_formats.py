import random

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from model.errors import FileError
from model.images import (
    decoding,
    describe_skipped_images,
    find_skipped_images,
    raster,
    read_image,
    read_image_header,
)

PATTERN = np.full((40, 56, 3), 238, np.uint8)
PATTERN[8:24, 8:24] = (120, 60, 50)


def save_pattern(path, image_format, **options):
    image = Image.fromarray(PATTERN)
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(path, quality=90, **options)
    else:
        image.save(path, image_format, **options)
    return path


def compute_mean_error(path, expected=PATTERN):
    image = read_image(path)
    assert image.size == read_image_header(path).size == expected.shape[1::-1]
    return np.abs(image.pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "GIF", "JPEG2000", "PPM", "TIFF"])
def test_format_is_detected_by_content(tmp_path, image_format):
    path = save_pattern(tmp_path / "a.jpg", image_format)
    assert read_image_header(path).format == image_format
    assert compute_mean_error(path) < 3


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF"])
def test_phone_rotation_is_applied_once(tmp_path, image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save_pattern(tmp_path / "a.heic", image_format, exif=exif.tobytes())
    assert compute_mean_error(path, np.rot90(PATTERN, -1)) < 3


@pytest.mark.parametrize(
    ("band_count", "layout"),
    [
        (1, "default"),
        (2, "contig"),
        (2, "default"),
        (3, "separate"),
        (4, "default"),
        (5, "default"),
        (13, "contig"),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "white_level"),
    [("u1", 255), (">u2", 4095), ("i2", 4095), ("u8", 65535), ("f2", 1), ("f4", 1), ("f8", 255)],
)
def test_tiff_shows_its_first_bands(tmp_path, dtype, white_level, band_count, layout):
    bands = (PATTERN[..., np.arange(band_count) % 3] / 255 * white_level).astype(dtype)
    if (layout, band_count, dtype) == ("default", 4, "u1"):
        bands[..., 3] = 255  # An ordinary RGBA file.
    options = {"photometric": "minisblack", "planarconfig": layout, "compression": "lzw"}
    if layout == "separate":
        bands = np.moveaxis(bands, 2, 0)
    if layout == "default" or band_count == 1:
        options = {"photometric": "rgb"} if band_count in (3, 4) else {}
    tifffile.imwrite(tmp_path / "a.tif", bands.squeeze(), **options)
    assert compute_mean_error(tmp_path / "a.tif", PATTERN if band_count >= 3 else PATTERN[..., [0, 0, 0]]) < 1


@pytest.mark.parametrize(
    "encode", [imagecodecs.png_encode, imagecodecs.jpeg2k_encode, imagecodecs.tiff_encode]
)
@pytest.mark.parametrize("white_level", [4095, 65535])
def test_deep_color_keeps_its_brightness(tmp_path, encode, white_level):
    (tmp_path / "a.png").write_bytes(encode((PATTERN / 255 * white_level).round().astype(np.uint16)))
    assert compute_mean_error(tmp_path / "a.png") == 0


def test_deep_alpha_is_composited_on_white(tmp_path):
    samples = np.dstack([PATTERN, np.full((40, 56), 255)]).astype(np.uint16) * 257
    samples[30:] = 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    expected = PATTERN.copy()
    expected[30:] = 255
    assert compute_mean_error(tmp_path / "a.png", expected) == 0


def test_tiff_orientation_applies_to_deep_samples(tmp_path):
    orientation_tag = (0x0112, "H", 1, 6, True)
    tifffile.imwrite(tmp_path / "a.tif", PATTERN / 255, photometric="rgb", extratags=[orientation_tag])
    assert compute_mean_error(tmp_path / "a.tif", np.rot90(PATTERN, -1)) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_strips_match_converting_the_whole_image(tmp_path, monkeypatch, orientation):
    monkeypatch.setattr(raster, "_STRIP_PIXELS", 500)
    monkeypatch.setattr(raster, "_MAX_UNSPLIT_PIXELS", 0)
    exif = Image.Exif()
    exif[0x0112] = orientation
    noise = np.random.default_rng(0).integers(0, 256, (43, 57, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    assert np.array_equal(read_image(tmp_path / "a.png").pixels, expected)
    downscaled = expected.resize((expected.width // 3, expected.height // 3), Image.Resampling.BOX)
    assert np.array_equal(read_image(tmp_path / "a.png", 19).pixels, downscaled)


def test_tiff_over_the_byte_limit_is_rejected_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_SAMPLE_BYTES", 1000)
    tifffile.imwrite(tmp_path / "a.tif", PATTERN / 255, photometric="rgb")
    with pytest.raises(FileError, match=r"a\.tif: the image's bands take"):
        read_image_header(tmp_path / "a.tif")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "GIF", "JPEG2000", "float TIFF", "16-bit PNG"])
def test_corrupt_file_decodes_or_raises_file_error(tmp_path, image_format):
    path = tmp_path / "a.jpg"
    if image_format == "float TIFF":
        tifffile.imwrite(path, PATTERN / 255, photometric="rgb", compression="zlib")
    elif image_format == "16-bit PNG":
        path.write_bytes(imagecodecs.png_encode(PATTERN.astype(np.uint16)))
    else:
        save_pattern(path, image_format)
    content = path.read_bytes()
    rng = random.Random(0)
    error_count = 0
    for trial in range(30):
        corrupt = bytearray(content[: rng.randrange(1, len(content))] if trial % 2 else content)
        corrupt[rng.randrange(len(corrupt))] ^= 1 << rng.randrange(3)
        path.write_bytes(corrupt)
        try:
            assert read_image(path, 64).pixels.shape[2] == 3
        except FileError:
            error_count += 1
    assert error_count >= 10


def test_skipped_images_are_counted_by_suffix_and_content(tmp_path):
    for name in ("a.CR2", "b.cr2", "notes.md", "a.txt", "c.jpg"):
        (tmp_path / name).write_text("text")
    save_pattern(tmp_path / "download", "JPEG")
    skipped = find_skipped_images(tmp_path, [path.name for path in tmp_path.iterdir()])
    assert skipped == ["a.CR2", "b.cr2", "download"]
    assert describe_skipped_images(skipped).startswith(
        "3 image files were skipped (2 .cr2, 1 without a suffix)"
    )
