"""Recognition and decoding. `benchmarks.inference.onnx_import` compares real exports with their makers."""

import json

import numpy as np
import onnx
import pytest

from app.cli import main
from model.errors import BoxwrightError, FileError
from model.images import DecodedImage, write_image
from model.inference.config import AmbiguousLayoutError, DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.postprocessing import DetectionFilter
from tests.support.onnx_models import CELL_COUNT, create_dense_rows, write_onnx_model

# Letterboxed to 64 × 64, the image is halved and starts at y = 16. Stretched, its height is unchanged.
IMAGE = DecodedImage.from_array(np.zeros((64, 128, 3), np.uint8))
EXPECTED_ROW = [32, 16, 64, 48, 0.8, 1]
CXCYWH = (24, 32, 16, 16)
NORMALIZED_CXCYWH = (0.375, 0.5, 0.25, 0.5)
ULTRALYTICS_OUTPUT = create_dense_rows(CELL_COUNT, (*CXCYWH, 0.3, 0.8, 0)).T
YOLOV5_OUTPUT = create_dense_rows(3 * CELL_COUNT, (*CXCYWH, 0.8, 0.5, 1, 0))
QUERY_BOXES = [NORMALIZED_CXCYWH] * 3
SIGMOID_LOGITS = [[-9, np.log(4), -9], [-9, -9, -9], [-9, -9, -9]]
SOFTMAX_LOGITS = np.log([[0.1, 0.8, 0.05, 0.05], [0.01, 0.01, 0.01, 0.97], [0.01, 0.01, 0.01, 0.97]])
DEFORMABLE = {"is_deformable": True}


def load_file(path, **config_fields):
    return load_detector(DetectorConfig(str(path), **config_fields))


def detect_rows(detector):
    detection_filter = DetectionFilter.from_detector_info(
        detector.info, score_threshold=0.25, iou_threshold=0.45
    )
    boxes = detection_filter.apply(detector.detect_candidates(IMAGE))
    return np.column_stack([boxes.xyxy, boxes.scores, boxes.class_ids]).round(3).tolist()


@pytest.mark.parametrize(
    ("outputs", "options", "needs_nms"),
    [
        ({"output0": ULTRALYTICS_OUTPUT}, {}, True),
        ({"output": YOLOV5_OUTPUT}, {}, True),
        ({"output": YOLOV5_OUTPUT, "raw": np.zeros((3, 8, 8, 8))}, {}, True),
        ({"output0": [[16, 24, 32, 40, 0.8, 1], [0] * 6]}, {"metadata": {"names": "['a', 'b', 'c']"}}, False),
        (
            {"logits": SOFTMAX_LOGITS, "pred_boxes": QUERY_BOXES},
            {"inputs": [("pixel_mask", (1, 64, 64))]},
            False,
        ),
        ({"logits": SIGMOID_LOGITS, "pred_boxes": QUERY_BOXES}, DEFORMABLE, False),
        ({"dets": QUERY_BOXES, "labels": SIGMOID_LOGITS}, {}, False),
        ({"output0": [[*NORMALIZED_CXCYWH, 0.1, 0.8, 0.1]]}, DEFORMABLE, False),
        (
            {"output0": [[*NORMALIZED_CXCYWH, 0.8, 1]]},
            {**DEFORMABLE, "metadata": {"names": "[0, 1, 2]"}},
            False,
        ),
        (
            {"labels": [1], "boxes": [[16, 16, 32, 48]], "scores": [0.8]},
            {"inputs": [("orig_target_sizes", (1, 2))], "metadata": {"names": "[0, 1, 2]"}},
            False,
        ),
    ],
)
def test_each_layout_is_recognized_and_decoded(tmp_path, outputs, options, needs_nms):
    detector = load_file(write_onnx_model(tmp_path / "a.onnx", outputs, **options))
    assert detect_rows(detector) == [EXPECTED_ROW]
    assert len(detector.info.classes) == 3
    assert detector.info.capabilities.needs_nms == needs_nms


def test_yolov5_with_one_class_is_not_mistaken_for_end_to_end(tmp_path):
    rows = create_dense_rows(3 * CELL_COUNT, (*CXCYWH, 0.8, 1))
    assert detect_rows(load_file(write_onnx_model(tmp_path / "a.onnx", {"a": rows}))) == [
        [32, 16, 64, 48, 0.8, 0]
    ]


def test_overlapping_queries_are_suppressed_only_across_tiles(tmp_path):
    path = write_onnx_model(tmp_path / "a.onnx", {"dets": QUERY_BOXES, "labels": [[2], [1], [-9]]})
    assert len(detect_rows(load_file(path))) == 2
    assert load_file(path, tile_count=2).info.capabilities.needs_nms


def test_class_names_come_from_option_then_metadata_then_sibling_file(tmp_path):
    path = write_onnx_model(tmp_path / "a.onnx", {"output0": ULTRALYTICS_OUTPUT})
    assert load_file(path).info.classes == ("0", "1", "2")
    (tmp_path / "labels.txt").write_text("x\ny\nz\n")
    assert load_file(path).info.classes == ("x", "y", "z")
    write_onnx_model(
        path, {"output0": ULTRALYTICS_OUTPUT}, metadata={"names": "{0: 'a', 1: \"b's\", 2: '猫'}"}
    )
    assert load_file(path).info.classes == ("a", "b's", "猫")
    assert load_file(path, names_path=tmp_path / "labels.txt").info.classes == ("x", "y", "z")


def test_transformers_files_give_the_family_names_and_size(tmp_path):
    outputs = {"logits": SIGMOID_LOGITS, "pred_boxes": QUERY_BOXES}
    path = write_onnx_model(tmp_path / "a.onnx", outputs, input_shape=("n", 3, "h", "w"))
    (tmp_path / "config.json").write_text('{"model_type": "d_fine", "id2label": {"1": "dog", "0": "cat"}}')
    (tmp_path / "preprocessor_config.json").write_text('{"size": {"height": 96, "width": 96}}')
    detector = load_file(path)
    assert (detector.info.classes, detector.info.input_size) == (("cat", "dog", "2"), 96)
    assert detect_rows(detector) == [EXPECTED_ROW]


def test_ambiguous_file_is_refused_with_its_shapes_and_the_option(tmp_path, capsys):
    path = write_onnx_model(tmp_path / "a.onnx", {"output": YOLOV5_OUTPUT[:100]})
    write_image(tmp_path / "a.png", IMAGE.pixels)
    argv = ["detect", str(tmp_path / "a.png"), "--model", str(path), "--json"]
    assert main(argv) == 1
    error_text = capsys.readouterr().err
    assert "output 1 × 100 × 8" in error_text
    assert "--onnx-layout yolov5" in error_text
    assert main([*argv, "--onnx-layout", "yolov5"]) == 0
    assert [box["xyxy"] for box in json.loads(capsys.readouterr().out)["boxes"]] == [EXPECTED_ROW[:4]]
    with pytest.raises(AmbiguousLayoutError, match="do not have the detr layout"):
        load_file(path, onnx_layout="detr")


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ({"output0": ULTRALYTICS_OUTPUT}, {"metadata": {"task": "obb"}}, "task is obb.*1 × 7 × 84"),
        ({"output0": ULTRALYTICS_OUTPUT, "output1": np.zeros((32, 16, 16))}, {}, "1 × 32 × 16 × 16"),
        ({"keypoints": np.full((56, CELL_COUNT), 30)}, {}, "not those of a supported detector.*1 × 56 × 84"),
        ({"probabilities": np.zeros(10)}, {}, "not those of a supported detector.*1 × 10"),
        ({"undecoded": np.full((CELL_COUNT, 8), 0.5)}, {}, "not those of a supported detector"),
        ({"output0": ULTRALYTICS_OUTPUT * np.nan}, {}, "contains NaN, so its weights are damaged"),
        ({"output0": ULTRALYTICS_OUTPUT}, {"input_shape": (1, 64, 64, 3)}, "input must be.*1 × 64 × 64 × 3"),
        ({"output0": ULTRALYTICS_OUTPUT}, {"input_shape": (1, 3, 9000, 9000)}, "over the limit"),
        ({"output0": ULTRALYTICS_OUTPUT}, {"metadata": {"names": "['a']"}}, "names 1 classes.*has 3"),
        ({"output0": ULTRALYTICS_OUTPUT}, {"metadata": {"names": "exit()"}}, "metadata is damaged"),
        ({"logits": [[-1, -2]], "pred_boxes": [NORMALIZED_CXCYWH]}, {}, "ambiguous"),
    ],
)
def test_unsupported_file_is_refused(tmp_path, outputs, options, message):
    with pytest.raises(FileError, match=message):
        load_file(write_onnx_model(tmp_path / "a.onnx", outputs, **options))


def test_fixed_size_and_truncation_are_reported(tmp_path):
    path = write_onnx_model(tmp_path / "a.onnx", {"output0": ULTRALYTICS_OUTPUT})
    assert not load_file(path, input_size=64).info.capabilities.can_resize
    with pytest.raises(BoxwrightError, match="fixed image size of 64 × 64"):
        load_file(path, input_size=128)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FileError, match="truncated"):
        load_file(path)


def test_external_weights_load_only_from_the_model_directory(tmp_path):
    path = tmp_path / "model" / "a.onnx"
    path.parent.mkdir()
    write_onnx_model(path, {"output0": ULTRALYTICS_OUTPUT})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="a.data")
    assert detect_rows(load_file(path)) == [EXPECTED_ROW]
    outside_path = path.with_name("a.data").move(tmp_path / "a.data")
    path.with_name("link.data").symlink_to(outside_path)
    proto = onnx.load(path, load_external_data=False)
    for location in ("../a.data", str(outside_path), "link.data"):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        with pytest.raises(FileError, match="outside the model's directory"):
            load_file(path)
