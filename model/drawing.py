"""Assigns colors to classes, and draws boxes on images."""

import colorsys
import unicodedata
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw
lazy from PIL import ImageFont

from model.boxes import Boxes
from model.class_names import normalize_class_name
from model.fonts import find_font
from model.images import DecodedImage, Pixels

_TEXT_COLOR = "#101418"
_MAX_CAPTION_LENGTH = 60
_HUE_COUNT = 18
_MIN_HUE_DISTANCE = 3
_SHADES = ((0.62, 0.95), (0.78, 0.95), (0.58, 0.6))
"""(lightness, saturation) pairs."""
_MIN_LUMA = 0.55
_HASH_SEED = 1012
"""Chosen so that common classes that occur together get distant hues."""


@dataclass(frozen=True)
class _TextRun:
    text: str
    font: ImageFont.BaseImageFont
    width: float


def get_class_color(name: str) -> str:
    """Return a `#rrggbb` background for dark text. Equivalent spellings of `name` get the same color."""
    return _compute_color(*_hash_to_shade_and_hue(name))


def assign_distinct_colors(names: Sequence[str]) -> list[str]:
    """Return each class's color, rotating its hue if an earlier class has a similar one.

    Appending a class does not change the colors of the others.
    """
    used_hues: list[int] = []
    colors = []

    def compute_min_hue_distance(hue: int) -> int:
        distances = (
            min((hue - other) % _HUE_COUNT, (other - hue) % _HUE_COUNT) for other in used_hues[:_HUE_COUNT]
        )
        return min(min(distances, default=_HUE_COUNT), _MIN_HUE_DISTANCE)

    for name in names:
        shade, preferred_hue = _hash_to_shade_and_hue(name)
        offsets = range(_HUE_COUNT if len(used_hues) < _HUE_COUNT else 1)
        hues = ((preferred_hue + offset) % _HUE_COUNT for offset in offsets)
        hue = max(hues, key=compute_min_hue_distance)
        used_hues.append(hue)
        colors.append(_compute_color(shade, hue))
    return colors


def _hash_to_shade_and_hue(name: str) -> tuple[int, int]:
    checksum = zlib.crc32(normalize_class_name(name).encode(errors="replace"), _HASH_SEED)
    shade, hue = divmod(checksum, _HUE_COUNT)
    return shade % len(_SHADES), hue


@cache
def _compute_color(shade: int, hue: int) -> str:
    rgb = np.array(colorsys.hls_to_rgb(hue / _HUE_COUNT, *_SHADES[shade]))
    luma = rgb @ (0.299, 0.587, 0.114)
    rgb += (1 - rgb) * max(_MIN_LUMA - luma, 0) / (1 - luma)
    return "#" + bytes(round(channel * 255) for channel in rgb).hex()


def draw_boxes(
    image: DecodedImage, boxes: Boxes, classes: Sequence[str], colors: Sequence[str] = ()
) -> Pixels:
    """Return a copy of `image.pixels` with each box outlined and captioned with its class and score.

    `boxes` is in the coordinates of `image.size`. `classes` and `colors` are indexed by class id.
    """
    colors = colors or [get_class_color(name) for name in classes]
    canvas = Image.fromarray(image.pixels)
    draw = ImageDraw.Draw(canvas)
    line_width = max(2, round(max(canvas.size) / 500))
    font_size = 6 * line_width + 1
    xyxy = np.rint(boxes.xyxy * np.tile(np.divide(canvas.size, image.size), 2)).tolist()
    # Ascending score, so that the most confident boxes are drawn on top.
    rows = np.argsort(boxes.scores, kind="stable").tolist()
    for row in rows:
        left, top, right, bottom = xyxy[row]
        draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=_TEXT_COLOR, width=line_width + 2)
        draw.rectangle(xyxy[row], outline=colors[boxes.class_ids[row]], width=line_width)
    caption_mask = np.zeros((canvas.height, canvas.width), bool)
    for row in reversed(rows):
        caption = _format_caption(classes[boxes.class_ids[row]], boxes.scores[row])
        runs = _split_into_runs(caption, font_size)
        width = sum(run.width for run in runs) + 3 * line_width
        height = 8 * line_width
        left = max(min(xyxy[row][0], canvas.width - width), 0)
        columns = slice(int(left), int(left + width))
        # Above the box, or else at the first free position along its left edge.
        tops = range(int(max(xyxy[row][1] - height, 0)), int(xyxy[row][3]) + 1, height + 1)
        top = next((top for top in tops if not caption_mask[top : top + height, columns].any()), None)
        if top is None:
            continue
        caption_mask[top : top + height, columns] = True
        draw.rectangle((left, top, left + width, top + height), colors[boxes.class_ids[row]])
        x = left + 1.5 * line_width
        baseline = top + 6 * line_width
        for run in runs:
            draw.text((x, baseline), run.text, _TEXT_COLOR, run.font, anchor="ls")
            x += run.width
    return np.asarray(canvas)


def _split_into_runs(caption: str, font_size: int) -> list[_TextRun]:
    """Split `caption` into parts that each have a font with their glyphs, since Pillow has no fallback."""
    parts: list[tuple[str, str | None]]
    if caption.isascii():
        parts = [(caption, None)]
    elif font_path := find_font(caption):
        # A single run keeps the shaping and order of right-to-left text.
        parts = [(caption, font_path)]
    else:
        parts = [("".join(characters), path) for path, characters in groupby(caption, find_font)]
    fonts = [_load_font(path, font_size) for _, path in parts]
    return [_TextRun(text, font, font.getlength(text)) for (text, _), font in zip(parts, fonts, strict=True)]


@lru_cache(maxsize=32)
def _load_font(path: str | None, size: int) -> ImageFont.BaseImageFont:
    """Load the font at `path`. Pillow's ASCII font replaces None, and bitmap fonts that lack `size`."""
    if path:
        with suppress(OSError):
            return ImageFont.truetype(path, size)
    return ImageFont.load_default(size)


def _format_caption(class_name: str, score: float) -> str:
    # macOS stores an accent in a file name as a separate character.
    name = unicodedata.normalize("NFC", class_name[:_MAX_CAPTION_LENGTH])
    caption = " ".join(name.encode(errors="replace").decode().split())
    # Labels have a score of exactly 1, which carries no information.
    return caption if score == 1 else f"{caption} {score:.2f}"
