import os

import numpy as np
import pytest
from PIL import Image

from model.errors import FileError
from model.images import find_images, read_image, read_image_header, write_image

# The transform that a camera applies to the stored pixels, by EXIF orientation.
STORAGE_TRANSFORMS = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.transpose(1, 0, 2),
    6: lambda pixels: np.rot90(pixels),
    7: lambda pixels: pixels[::-1, ::-1].transpose(1, 0, 2),
    8: lambda pixels: np.rot90(pixels, -1),
}


def create_test_pattern(width=96, height=64):
    pixels = np.full((height, width, 3), 40, np.uint8)
    pixels[: height // 2, : width // 3] = (220, 30, 30)
    return pixels


def compute_mean_error(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
def test_read_image_applies_exif_orientation(tmp_path, suffix, orientation):
    path = tmp_path / f"photo.{suffix}"
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORAGE_TRANSFORMS[orientation](create_test_pattern())).save(path, exif=exif)
    image = read_image(path)
    assert read_image_header(path).size == image.size == (96, 64)
    assert read_image_header(path).orientation == orientation
    assert compute_mean_error(image.pixels, create_test_pattern()) < 4


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("gray.png", Image.new("L", (8, 8), 100), (100, 100, 100)),
        ("16-bit.png", Image.new("I;16", (8, 8), 100 * 257), (100, 100, 100)),
        ("12-bit.tif", Image.new("I;16", (8, 8), 2048), (128, 128, 128)),
        ("float.tif", Image.new("F", (8, 8), 0.5), (128, 128, 128)),
        ("transparent.png", Image.new("RGBA", (8, 8), (9, 9, 9, 0)), (255, 255, 255)),
        ("opaque.png", Image.new("RGBA", (8, 8), (9, 99, 9, 255)), (9, 99, 9)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (255, 0, 0, 0)), (0, 255, 255)),
        ("rgb.bmp", Image.new("RGB", (8, 8), (1, 2, 3)), (1, 2, 3)),
    ],
)
def test_read_image_converts_every_mode_to_rgb(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    assert compute_mean_error(read_image(tmp_path / name).pixels, np.array(expected)) <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_downscaled_image_reports_full_size(tmp_path, suffix):
    write_image(tmp_path / f"large.{suffix}", create_test_pattern(1600, 1200))
    image = read_image(tmp_path / f"large.{suffix}", min_long_side=350)
    assert image.size == (1600, 1200)
    assert image.is_downscaled
    assert compute_mean_error(image.pixels, create_test_pattern(400, 300)) < 2


@pytest.mark.parametrize("progressive", [False, True])
def test_read_image_accepts_missing_jpeg_end_marker_but_not_truncated_data(tmp_path, progressive):
    path = tmp_path / "photo.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8)).save(
        path, progressive=progressive
    )
    content = path.read_bytes()
    expected = read_image(path).pixels
    path.write_bytes(content[:-2])
    assert (read_image(path).pixels == expected).all()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(FileError, match=r"photo\.jpg: the image is damaged"):
        read_image(path)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<html>", "not a JPEG")])
def test_read_image_names_file_that_is_not_an_image(tmp_path, content, cause):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(FileError, match=rf"a\.jpg: .*{cause}"):
        read_image(tmp_path / "a.jpg")


def test_read_image_rejects_too_many_pixels_before_decoding(tmp_path):
    Image.new("1", (20_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(FileError, match="250 megapixels"):
        read_image(tmp_path / "huge.png")


def test_find_images_sorts_naturally_and_skips_hidden_files(tmp_path):
    expected = ["a/img2.PNG", "a/IMG10.jpg", "a b/1.jpg", "b9.webp", "b10.tif"]
    for name in [*expected, "._b9.webp", ".boxwright/x.jpg", "__MACOSX/a/x.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == expected


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_read_image_rejects_named_pipe_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(FileError, match="not a regular file"):
        read_image(tmp_path / "a.jpg")


def test_ensure_resolution_decodes_again_only_when_needed(tmp_path):
    stripes = np.tile(np.uint8([0, 255])[:, None], (40, 400, 3))
    write_image(tmp_path / "a.png", stripes)
    downscaled = read_image(tmp_path / "a.png", 200)
    assert downscaled.ensure_resolution(200) is downscaled
    assert np.array_equal(downscaled.ensure_resolution(500).pixels, stripes)
