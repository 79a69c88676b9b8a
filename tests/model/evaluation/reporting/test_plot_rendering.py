import numpy as np
import pytest

from model.evaluation.reporting.plot_rendering import render_plot
from model.evaluation.reporting.plots import ConfusionMatrixPlot


@pytest.mark.filterwarnings("error:Glyph .* missing from font")
def test_png_plot_has_glyphs_for_class_names_in_any_script():
    names = ["猫", "ねこ", "고양이", "кошка", "Käfer"]
    plot = ConfusionMatrixPlot("Confusion matrix", range(5), names, np.eye(5, dtype=int))
    assert render_plot(plot, "png", "数据").startswith(b"\x89PNG")
