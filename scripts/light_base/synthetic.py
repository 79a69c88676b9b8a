"""Procedural objects and backgrounds, which widen pretraining beyond everyday photographs."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from model.images import Pixels

_SPRITE_SIDE = 160
_FONT_NAMES = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSansMono")
_LETTERS = [chr(code) for code in (*range(48, 58), *range(65, 91), *range(97, 123))]
_SYMBOLS = [chr(code) for code in (*range(0x2190, 0x21FF), *range(0x2600, 0x269C), *range(0x2730, 0x274B))]


def create_texture(photographs: Sequence[Pixels], side: int, rng: Generator) -> Pixels:
    """Create a (side, side, 3) texture: flat, smooth noise, a periodic pattern or a photograph's detail."""
    kind = rng.choice(["flat", "noise", "pattern", "detail", "detail"])
    if kind == "flat":
        return np.full((side, side, 3), _sample_color(rng), np.uint8)
    if kind == "noise":
        cell_count = int(2 ** rng.uniform(1, 7))
        noise = _sample_color(rng) + rng.normal(
            0, rng.uniform(3, 40), (cell_count, cell_count, rng.choice([1, 3]))
        )
        return np.asarray(cv2.resize(noise.clip(0, 255).astype(np.uint8), (side, side)), np.uint8)
    photograph = photographs[int(rng.integers(len(photographs)))]
    crop_side = max(int(min(photograph.shape[:2]) * rng.uniform(0.1, 0.5)), 1)
    top, left = rng.integers(np.subtract(photograph.shape[:2], crop_side - 1)).tolist()
    repeats = rng.integers(2, 8, 2).tolist() if kind == "pattern" else [1, 1]
    crop = np.tile(photograph[top : top + crop_side, left : left + crop_side], (*repeats, 1))
    return np.asarray(cv2.resize(crop, (side, side)), np.uint8)


def create_sprite(photographs: Sequence[Pixels], rng: Generator) -> Pixels:
    """Create an RGBA object: a random silhouette filled with a texture, an outline, glyphs or text."""
    mask = _draw_silhouette(rng)
    image = Image.fromarray(create_texture(photographs, _SPRITE_SIDE, rng))
    draw = ImageDraw.Draw(image)
    decoration = rng.choice(["glyphs", "text", "none"], p=[0.45, 0.1, 0.45])
    if decoration == "glyphs":
        for _ in range(rng.choice([1, 1, 2, 3, 6])):
            center = _SPRITE_SIDE * rng.normal(0.5, 0.12, 2)
            _draw_glyph(draw, tuple(center), int(rng.integers(3, 12)) * 10, tuple(_sample_color(rng)), rng)
    elif decoration == "text":
        draw_text(draw, _SPRITE_SIDE, rng)
    pixels = np.array(image)
    if rng.random() < 0.35:
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(pixels, contours, -1, _sample_color(rng).tolist(), int(rng.integers(3, 30)))
    return np.dstack([pixels, mask])


def paste_sprite(canvas: Pixels, sprite: Pixels, long_side: float, rng: Generator) -> list[int] | None:
    """Blend a rotated copy into `canvas` in place. Return its xyxy, or None if it does not fit."""
    angle = float(rng.choice([0.0, rng.normal(0, 12), rng.uniform(0, 360)]))
    size = long_side * np.minimum(np.exp(rng.normal(0, 0.45) * np.array([1, -1])), 1)
    width, height = np.maximum(size, 3).astype(int).tolist()
    interpolation = cv2.INTER_AREA if long_side < 60 else cv2.INTER_LINEAR
    resized = cv2.resize(sprite, (width, height), interpolation=interpolation)
    side = int(np.hypot(width, height)) + 2
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    rotated = cv2.warpAffine(resized, matrix, (side, side))
    left, top, width, height = cv2.boundingRect((rotated[..., 3] > 100).astype(np.uint8))
    if not 3 <= min(width, height) <= max(width, height) < len(canvas):
        return None
    rotated = rotated[top : top + height, left : left + width]
    left, top = rng.integers((len(canvas) - width, len(canvas) - height)).tolist()
    region = canvas[top : top + height, left : left + width]
    alpha = rotated[..., 3] * np.float32(min(rng.uniform(0.5, 2), 1) / 255)
    region[:] = cv2.blendLinear(np.ascontiguousarray(rotated[..., :3]), region, alpha, 1 - alpha)
    return [left, top, left + width, top + height]


def draw_text(draw: ImageDraw.ImageDraw, side: int, rng: Generator) -> None:
    """Fill a square of `side` pixels with lines of random words."""
    font_size = int(rng.integers(5, 16))
    font = _load_font(rng.choice(_FONT_NAMES), font_size)
    alphabet = _LETTERS + [" "] * int(rng.integers(8, 60))
    color = tuple(_sample_color(rng))
    for top in range(0, side, int(font_size * rng.uniform(1.1, 2.5))):
        draw.text((2, top), "".join(rng.choice(alphabet, 2 * side // font_size)), color, font)


def _draw_silhouette(rng: Generator) -> Pixels:
    mask = Image.new("L", (_SPRITE_SIDE, _SPRITE_SIDE))
    draw = ImageDraw.Draw(mask)
    bounds = (1, 1, _SPRITE_SIDE - 2, _SPRITE_SIDE - 2)
    radius = _SPRITE_SIDE / 2 - 1
    match rng.choice(["rectangle", "ellipse", "polygon", "glyph", "blob", "blob"]):
        case "rectangle":
            draw.rounded_rectangle(bounds, int(rng.choice([0, 10, 40])), 255)
        case "ellipse":
            draw.ellipse(bounds, 255)
        case "polygon":
            draw.regular_polygon((radius, radius, radius), int(rng.integers(3, 9)), fill=255)
        case "glyph":
            _draw_glyph(draw, (radius, radius), 140, 255, rng)
        case "blob":
            angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
            harmonics = np.arange(1, 8)[:, None]
            phases = rng.uniform(0, 2 * np.pi, harmonics.shape)
            waves = rng.normal(0, 0.4, harmonics.shape) / harmonics * np.sin(harmonics * angles + phases)
            radii = np.exp(waves.sum(axis=0))
            points = radius * (1 + radii / radii.max() * np.array([np.cos(angles), np.sin(angles)]))
            draw.polygon(points.T.ravel().tolist(), 255)
    return np.array(mask)


def _draw_glyph(
    draw: ImageDraw.ImageDraw,
    center: tuple[float, float],
    font_size: int,
    color: int | tuple[int, ...],
    rng: Generator,
) -> None:
    is_symbol = rng.random() < 0.6
    # Only the sans-serif fonts have the symbols.
    font = _load_font(rng.choice(_FONT_NAMES[:2] if is_symbol else _FONT_NAMES), font_size)
    draw.text(center, rng.choice(_SYMBOLS if is_symbol else _LETTERS), color, font, anchor="mm")


def _sample_color(rng: Generator) -> Pixels:
    """Sample an RGB color, with extra probability on gray, black, white and saturated colors."""
    color = rng.normal(128, 110, rng.choice([1, 3])).clip(0, 255)
    return np.broadcast_to(color, 3).astype(np.uint8)


@cache
def _load_font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)
