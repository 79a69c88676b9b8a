"""Render plots to PNG or SVG with Matplotlib, without a display."""

import io
import threading
import warnings
from functools import cache

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from model.evaluation.reporting.plots import SERIES_COLORS, ConfusionMatrixPlot, LinePlot
from model.fonts import find_fonts

_GRID_COLOR = "#e4e7ec"
_STYLE = {
    # A class name such as $x$ must not be parsed as a formula.
    "text.parse_math": False,
    # Keep SVG text as text, so that the viewer's fonts can render any script.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#a2a9b5",
    "grid.color": _GRID_COLOR,
}
# Matplotlib's style is global state.
_style_lock = threading.Lock()

warnings.filterwarnings("ignore", "Glyph .* missing from font")


def render_plot(plot: LinePlot | ConfusionMatrixPlot, file_format: str, caption: str = "") -> bytes:
    """Return `plot` as a "png" or "svg" file. `caption` says what was evaluated, for a standalone file."""
    with _style_lock, matplotlib.style.context(["default", _STYLE, _build_font_style(plot, caption)]):
        height_inches = 0.3 * len(plot.names) + 3.5 if isinstance(plot, ConfusionMatrixPlot) else 4.2
        figure = Figure((max(height_inches, 6.4), height_inches), dpi=200, layout="constrained")
        axes = figure.add_subplot(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
        if isinstance(plot, LinePlot):
            _draw_lines(axes, plot)
        else:
            _draw_matrix(axes, plot)
        if caption:
            lines = (" ".join(filter(str.isprintable, line.split())) for line in caption.split("\n"))
            figure.supxlabel("\n".join(lines), size=7, color="#5d6675")
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, bbox_inches="tight")
        return buffer.getvalue()


def _build_font_style(plot: LinePlot | ConfusionMatrixPlot, caption: str) -> dict[str, list[str]]:
    """Return the font families for the plot's text, in fallback order."""
    names = [line.name for line in plot.lines] if isinstance(plot, LinePlot) else plot.names
    font_paths = find_fonts("".join([plot.title, plot.x_label, plot.y_label, caption, *names]))
    # The generic family is for an SVG viewer that has none of the others.
    return {"font.family": [*map(_register_font, font_paths), "sans-serif"]}


@cache
def _register_font(path: str) -> str:
    """Make the font at `path` available to Matplotlib, and return its family name."""
    font_manager.fontManager.addfont(path)
    return font_manager.get_font(path).family_name


def _draw_lines(axes: Axes, plot: LinePlot) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    percent_axes = [axes.yaxis] if plot.is_by_confidence else [axes.xaxis, axes.yaxis]
    for axis in percent_axes:
        axis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=""))
    axes.grid()
    handles = []
    for line in plot.lines:
        handles += axes.plot(
            line.x,
            line.y,
            color=line.color,
            dashes=line.dashes,
            linewidth=1 if line.is_minor else 2,
            zorder=2 if line.is_minor else 3,
        )
        if (index := plot.operating_point_index) is not None and not line.is_minor:
            axes.plot(line.x[index], line.y[index], "o", color=line.color, markeredgecolor="white", zorder=4)
    names = [line.name for line in plot.lines]
    axes.legend(handles, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_matrix(axes: Axes, plot: ConfusionMatrixPlot) -> None:
    size = len(plot.names)
    diagonal_color, error_color = to_rgba_array(SERIES_COLORS[:2])
    cell_colors = np.tile(error_color, (size, size, 1))
    cell_colors[np.diag_indices(size)] = diagonal_color
    cell_colors[..., 3] = plot.cell_opacities
    axes.pcolormesh(cell_colors, edgecolors=_GRID_COLOR, linewidth=0.4)
    axes.set(aspect="equal", ylim=(size, 0))
    axes.set_xticks(np.arange(size) + 0.5, plot.names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(size) + 0.5, plot.names)
    for row, column in np.argwhere(plot.counts):
        axes.text(column + 0.5, row + 0.5, str(plot.counts[row, column]), ha="center", va="center", size=7)
