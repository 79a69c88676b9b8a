import numpy as np
import pytest

from model.data.discovery.open import open_dataset
from model.errors import OperationCancelledError
from model.evaluation.batch_prediction import predict_images
from model.evaluation.runner import EvaluationRequest, evaluate
from model.files import get_cache_directory
from model.images import read_image, write_image

DARK_PIXELS = np.full((40, 40, 3), 51, np.uint8)


def predict_brightness(detector, paths):
    return [round(boxes.scores[0] * 255) for boxes in predict_images(detector, paths)]


def test_predict_images_preserves_input_order(create_dataset, create_detector):
    root = create_dataset({f"{index}": None for index in range(30)})
    paths = [root / f"images/{index % 30}.png" for index in range(50)]
    assert predict_brightness(create_detector(), paths) == [200 - index % 30 for index in range(50)]


def test_cache_key_depends_on_image_content_and_model(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"a": "cat", "b": "cat"})
    detector = create_detector()
    expected = run_evaluation(root, detector)[0].metrics.predictions.boxes
    np.testing.assert_equal(vars(run_evaluation(root, detector)[0].metrics.predictions.boxes), vars(expected))
    assert detector.call_count == 2

    write_image(root / "images/a.png", DARK_PIXELS)
    assert run_evaluation(root, detector)[0].predictions.boxes["images/a.png"].scores == [0.2]
    assert detector.call_count == 3

    other_detector = create_detector(fingerprint="other")
    run_evaluation(root, other_detector)
    assert other_detector.call_count == 2


def test_image_replaced_during_detection_gives_an_error_and_is_not_cached(create_dataset, create_detector):
    path = create_dataset({"a": None}) / "images/a.png"
    original_content = path.read_bytes()
    detector = create_detector()
    detect_candidates = detector.detect_candidates

    def replace_and_reread_image(image, score_threshold):
        write_image(path, DARK_PIXELS)
        return detect_candidates(read_image(path), score_threshold)

    detector.detect_candidates = replace_and_reread_image
    assert "changed while" in str(*predict_images(detector, [path]))
    path.write_bytes(original_content)
    assert predict_brightness(create_detector(), [path]) == [200]


def test_cancelled_evaluation_keeps_its_cached_predictions(create_dataset, create_detector, run_evaluation):
    root = create_dataset({f"{index}": "cat" for index in range(20)})
    detector = create_detector()

    def cancel_halfway(completed_count, total_count):
        if completed_count == 10:
            raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        evaluate(open_dataset(root), EvaluationRequest([detector]), pytest.fail, cancel_halfway)
    assert detector.call_count < 20
    run_evaluation(root, detector)
    assert detector.call_count == 20


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"garbage" * 999, lambda content: content.replace(np.float64(30).tobytes(), bytes(8))],
)
def test_corrupt_cache_is_ignored_and_rebuilt(create_dataset, create_detector, run_evaluation, corrupt):
    root = create_dataset({"a": "cat"})
    detector = create_detector()
    run_evaluation(root, detector)
    (cache_path,) = get_cache_directory("predictions").iterdir()
    cache_path.write_bytes(corrupt(cache_path.read_bytes()))
    assert [run_evaluation(root, detector)[0].metrics.map50 for _ in range(2)] == [1, 1]
    call_count = detector.call_count
    run_evaluation(root, detector)
    assert detector.call_count == call_count > 1


def test_evaluation_works_without_a_cache_directory(
    create_dataset, create_detector, run_evaluation, tmp_path
):
    (tmp_path / "cache").write_text("a file at the cache directory's path")
    assert run_evaluation(create_dataset({"a": "cat"}), create_detector())[0].metrics.map50 == 1
