from dataclasses import replace

import pytest

from model.boxes import Boxes
from model.errors import BoxwrightError
from model.inference.config import DetectorInfo
from model.inference.postprocessing import DetectionFilter

INFO = DetectorInfo("a", ("x", "y", "z"), 64, "CPU", "fp32", "", class_thresholds=(0.95, 0.1, None))
CANDIDATES = Boxes.from_arrays([[0, 0, 9, 9]] * 4, class_ids=[0, 2, 2, 1], scores=[0.9, 0.5, 0.4, 0.2])


def get_scores(info=INFO, **options):
    detection_filter = DetectionFilter.from_detector_info(
        info, score_threshold=0.25, iou_threshold=0.45, **options
    )
    return detection_filter.apply(CANDIDATES).scores.tolist()


def test_class_thresholds_replace_the_score_threshold_before_nms():
    assert get_scores() == [0.9, 0.5]
    assert get_scores(class_agnostic=True) == [0.9]
    assert get_scores(use_class_thresholds=True) == [0.5, 0.2]
    assert get_scores(use_class_thresholds=True, class_agnostic=True) == [0.5]
    with pytest.raises(BoxwrightError, match="stores no per-class thresholds"):
        get_scores(replace(INFO, class_thresholds=()), use_class_thresholds=True)
