"""The fast header parser, checked against Pillow."""

import io

import pytest
from PIL import ExifTags, Image

from model.images.plain_header import PREFIX_BYTES, parse_plain_header


def encode_image(image_format, mode="RGB", **options):
    buffer = io.BytesIO()
    Image.new(mode, (301, 17)).save(buffer, image_format, **options)
    return buffer.getvalue()[:PREFIX_BYTES]


@pytest.mark.parametrize(
    "content",
    [
        encode_image("JPEG"),
        encode_image("JPEG", "L", progressive=True, comment="text", restart_marker_rows=1),
        encode_image("PNG"),
        encode_image("PNG", "LA"),
    ],
    ids=range(4),
)
def test_plain_header_equals_pillow_and_no_prefix_gives_another(content):
    image = Image.open(io.BytesIO(content))
    header = parse_plain_header(content)
    assert (header.size, header.format, header.orientation) == (image.size, image.format, 1)
    assert {parse_plain_header(content[:length]) for length in range(len(content))} == {None, header}


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_image_with_an_orientation_is_left_to_pillow(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert parse_plain_header(encode_image(image_format, exif=exif)) is None


def test_16_bit_png_is_left_to_pillow():
    assert parse_plain_header(encode_image("PNG", "I;16")) is None
