"""Finds fonts that have the glyphs of a text, for drawn captions and plots."""

from functools import cache, lru_cache
from pathlib import Path

lazy import matplotlib
lazy from matplotlib import font_manager, ft2font

from resources import RESOURCE_DIRECTORY

_REGULAR_WEIGHT = 400


def find_fonts(text: str) -> list[str]:
    """Return the font files that `text` needs, in fallback order. The first is always DejaVu Sans."""
    fonts = (find_font(character) for character in sorted(set(text)))
    return list(dict.fromkeys([_get_bundled_fonts()[0], *filter(None, fonts)]))


@lru_cache(maxsize=4096)
def find_font(text: str) -> str | None:
    """Return a font file that has every character of `text`, or None. Bundled fonts come first."""
    code_points = {ord(character) for character in text if character.isprintable()}
    for get_fonts in (_get_bundled_fonts, _list_system_fonts):
        for path in get_fonts():
            if (font := _open_font(path)) and all(map(font.get_char_index, code_points)):
                return path
    return None


def _get_bundled_fonts() -> tuple[str, ...]:
    """Return a font for Latin, Greek, Cyrillic, Arabic and Hebrew, and one for CJK scripts."""
    return (
        str(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"),
        str(RESOURCE_DIRECTORY / "fonts" / "wqy-microhei.ttc"),
    )


@cache
def _list_system_fonts() -> tuple[str, ...]:
    """Return the installed fonts, with upright sans-serif fonts of regular weight first."""
    entries = sorted(
        font_manager.fontManager.ttflist,
        key=lambda entry: (
            entry.style != "normal",
            entry.weight != _REGULAR_WEIGHT,
            "Sans" not in entry.name,
            entry.fname,
        ),
    )
    # A last-resort font has a placeholder for every character.
    paths = (entry.fname for entry in entries if "lastresort" not in entry.name.replace(" ", "").lower())
    return tuple(dict.fromkeys(paths))


@lru_cache(maxsize=16)
def _open_font(path: str) -> ft2font.FT2Font | None:
    """Return None for a font that has been removed or is damaged. Each open font holds a file descriptor."""
    try:
        return ft2font.FT2Font(path)
    except OSError, RuntimeError:
        return None
