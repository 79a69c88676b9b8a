import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes, box_iou
from model.images import DecodedImage
from model.inference.nms import non_max_suppression
from model.inference.tiled_detector import TiledDetector
from model.inference.tiling import compute_tiling
from model.network.model import Preprocessing
from tests.support.fake_detector import FakeDetector


def detect_bright_regions(image):
    _, _, statistics, _ = cv2.connectedComponentsWithStats((image.pixels[..., 0] > 190).astype(np.uint8))
    top_left = statistics[1:, :2]
    sizes = statistics[1:, 2:4]
    return Boxes.from_arrays(np.hstack([top_left, top_left + sizes])[(sizes >= 4).all(axis=1)], scores=0.9)


@given(st.integers(2, 9), st.sampled_from([(1800, 1200), (900, 1700), (2000, 500)]), st.data())
def test_object_of_any_size_and_position_is_detected_once(tile_count, size, data):
    tiling = compute_tiling(size, Preprocessing(256, 256, tile_count=tile_count), stride=32)
    side = data.draw(st.integers(round(12 * size[0] / tiling.scaled_size[0]), min(size)))
    left, top = (data.draw(st.integers(0, length - side)) for length in size)
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[top : top + side, left : left + side] = 255
    detector = TiledDetector(FakeDetector(["square"], detect_bright_regions), (256, 256), tile_count)
    candidates = detector.detect_candidates(DecodedImage.from_array(pixels))
    detections = non_max_suppression(candidates, score_threshold=0.5, iou_threshold=0.45)
    ious = box_iou(detections.xyxy, np.array([[left, top, left + side, top + side]]))
    assert ious.shape == (1, 1)
    assert ious.item() > 0.7


def test_wrapper_changes_fingerprints_and_closes_wrapped_detector():
    detector = FakeDetector(["square"], detect_bright_regions)
    two, three = (TiledDetector(detector, (64, 64), tile_count) for tile_count in (2, 3))
    assert (three.info.classes, three.info.input_description) == (("square",), "64 px, 3 tiles across")
    assert len({detector.info.fingerprint, two.info.fingerprint, three.info.fingerprint}) == 3
    assert two.info.model_fingerprint != three.info.model_fingerprint
    two.close()
    assert detector.is_closed
