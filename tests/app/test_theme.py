"""Theme icons."""

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtGui import QIcon

from app.theme import load_icon


def test_disabled_icon_has_lower_opacity(qapp):
    def compute_total_alpha(mode):
        image = load_icon("redo").pixmap(QSize(18, 18), mode).toImage()
        return np.frombuffer(image.constBits(), np.uint8)[3::4].sum()

    assert 0 < compute_total_alpha(QIcon.Mode.Disabled) < compute_total_alpha(QIcon.Mode.Normal) / 2
