"""Fuzz targets for each kind of model file, built from a very small network."""

import math
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.typing import NDArray

from model.data.discovery.open import open_dataset
from model.errors import OperationCancelledError
from model.export import export_model
from model.images import DecodedImage
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.network.checkpoint import read_metadata, write_checkpoint
from model.network.darknet.cfg import read_cfg
from model.network.darknet.export import serialize_weights
from model.network.model import Model
from model.network.torch_module import Network
from model.network.weights import compute_weight_shapes
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.run_history import list_runs
from model.training.train import train
from tests.stress.fuzz.container_mutations import mutate_onnx
from tests.stress.fuzz.dataset_targets import write_dataset
from tests.stress.fuzz.tensor_mutations import mutate_darknet_weights, mutate_pth, mutate_safetensors
from tests.stress.fuzz.text_mutations import mutate_text
from tests.stress.fuzz.trial import FuzzTarget, assert_not_rejected
from tests.support.onnx_models import CELL_COUNT, create_dense_rows, write_onnx_model
from tests.support.toy_factories import stop_after_steps

_CFG = "\n".join(
    """
    [net] width=32 height=32 channels=3 letter_box=1
    [convolutional] batch_normalize=1 filters=4 size=3 stride=2 pad=1 activation=leaky
    [maxpool] size=2 stride=2
    [convolutional] batch_normalize=1 filters=4 size=1 groups=2 activation=mish
    [shortcut] from=-2 activation=linear
    [upsample] stride=2
    [route] layers=-1,0 groups=2 group_id=1
    [dropout]
    [convolutional] filters=14 size=1 activation=linear
    [yolo] mask=0,1 anchors=8,8,16,12 num=2 classes=2 scale_x_y=1.05
    """.split()  # noqa: SIM905
)
_MAX_GENERATED_PARAMETERS = 1_000_000
_YOLO_ROWS = "0 0.5 0.5 0.5 0.5\n1 0.2 0.2 0.3 0.3\n"
_CHECKPOINT = ".boxwright/runs/small.safetensors"
_TRAINING_STEP_COUNT = 2
_ONNX_METADATA = {
    "author": "Ultralytics",
    "task": "detect",
    "imgsz": "[64, 64]",
    "names": "{0: 'cat', 1: 'dog'}",
}
_ONNX_OUTPUTS = {
    "onnx": create_dense_rows(CELL_COUNT, (24, 32, 16, 16, 0.8, 0.1)).T,
    "onnx-with-nms": np.array([(16, 24, 32, 40, 0.8, 1), (1, 2, 9, 9, 0.5, 0)] + [(0, 0, 0, 0, 0, 0)] * 8),
}


def _write_darknet_model(directory: Path) -> None:
    (directory / "small.cfg").write_text(_CFG)
    (directory / "small.names").write_text("cat\ndog\n")
    _write_weights_for_cfg(directory)


def _write_weights_for_cfg(directory: Path) -> None:
    """Write random weights that match the cfg. Otherwise a mutated cfg would fail on their size alone."""
    layers, preprocessing = read_cfg(directory / "small.cfg")
    shapes = compute_weight_shapes(layers)
    if sum(map(math.prod, shapes.values())) <= _MAX_GENERATED_PARAMETERS:
        rng = np.random.default_rng(0)
        weights = {key: rng.random(shape, np.float32) for key, shape in shapes.items()}
        model = Model("small", layers, weights, (), preprocessing, "")
        (directory / "small.weights").write_bytes(serialize_weights(model))


def _write_pth_model(directory: Path) -> None:
    """Write a state dict with pytorchyolo's keys."""
    _write_darknet_model(directory)
    state_dict = {}
    for key, values in load_model(DetectorConfig(str(directory / "small.weights"))).weights.items():
        _, layer_index, module_name, parameter_name = key.split(".")
        module_name = module_name.replace("norm", "batch_norm")
        state_dict[f"module_list.{layer_index}.{module_name}_{layer_index}.{parameter_name}"] = torch.tensor(
            values
        )
    torch.save(state_dict, directory / "small.pth")


def _write_unfinished_run(directory: Path) -> None:
    _write_darknet_model(directory)
    write_dataset(
        directory / "dataset", {"labels/train/one.txt": _YOLO_ROWS, "labels/val/two.txt": _YOLO_ROWS}
    )
    _train_briefly(directory, resume=False)


def _write_quantized_checkpoint(directory: Path) -> None:
    _write_unfinished_run(directory)
    path = directory / _CHECKPOINT
    model = load_model(DetectorConfig(str(path)))
    write_checkpoint(path, read_metadata(path), model.weights, model.training_image_digests, quantize=True)


def _train_briefly(directory: Path, *, resume: bool) -> None:
    """Train for `_TRAINING_STEP_COUNT` steps and stop, which leaves a checkpoint and a .resume file."""
    base_config = DetectorConfig(str(directory / "small.weights"), device="cpu", precision="fp32")
    options = TrainingOptions(directory / _CHECKPOINT, base_config, epochs=1000, resume=resume)
    snapshot = create_snapshot(open_dataset(directory / "dataset"))
    with pytest.MonkeyPatch.context() as monkeypatch, suppress(OperationCancelledError):
        train(snapshot, options, should_stop=stop_after_steps(monkeypatch, _TRAINING_STEP_COUNT))


def _write_onnx_model(rows: NDArray[np.float64], directory: Path) -> None:
    write_onnx_model(directory / "small.onnx", {"output0": rows}, metadata=_ONNX_METADATA)


def _run_detector(relative_path: str, directory: Path) -> DetectorConfig:
    """Check the model's detections on one image, and return its config."""
    config = DetectorConfig(str(directory / relative_path), device="cpu", precision="fp32")
    with closing(load_detector(config)) as detector:
        boxes = detector.detect_candidates(DecodedImage.from_array(np.full((48, 64, 3), 200, np.uint8)))
        assert (boxes.class_ids < len(detector.info.classes)).all(), "a class id is out of range"
    assert np.isfinite(boxes.xyxy).all() and np.isfinite(boxes.scores).all(), "a detection is not finite"
    return config


def _consume_model(relative_path: str, directory: Path) -> None:
    """List, run and export the model, and check that the Darknet export reads back unchanged."""
    list_runs(directory)
    config = _run_detector(relative_path, directory)
    model = load_model(config)
    with torch.inference_mode():
        inputs = torch.ones(1, 3, model.preprocessing.height, model.preprocessing.width)
        Network(model.layers, model.weights).eval()(inputs)
    export_model(config, "onnx", directory / "exported")
    export_model(config, "darknet", directory / "exported")
    with assert_not_rejected():
        exported_model = load_model(DetectorConfig(str(directory / "exported.weights")))
    for key, values in model.weights.items():
        assert np.array_equal(exported_model.weights[key], values), f"export changed {key}"


def _consume_cfg(directory: Path) -> None:
    _write_weights_for_cfg(directory)
    _consume_model("small.weights", directory)
    _train_briefly(directory, resume=False)


MODEL_TARGETS = {
    "cfg": FuzzTarget(_write_unfinished_run, {"small.cfg": mutate_text}, _consume_cfg),
    "weights": FuzzTarget(
        _write_darknet_model,
        {"small.weights": mutate_darknet_weights, "small.names": mutate_text},
        partial(_consume_model, "small.weights"),
    ),
    "pth": FuzzTarget(_write_pth_model, {"small.pth": mutate_pth}, partial(_consume_model, "small.pth")),
    "safetensors": FuzzTarget(
        _write_unfinished_run, {_CHECKPOINT: mutate_safetensors}, partial(_consume_model, _CHECKPOINT)
    ),
    "safetensors-8-bit": FuzzTarget(
        _write_quantized_checkpoint, {_CHECKPOINT: mutate_safetensors}, partial(_consume_model, _CHECKPOINT)
    ),
    **{
        name: FuzzTarget(
            partial(_write_onnx_model, rows),
            {"small.onnx": mutate_onnx},
            partial(_run_detector, "small.onnx"),
        )
        for name, rows in _ONNX_OUTPUTS.items()
    },
    "resume": FuzzTarget(
        _write_unfinished_run,
        {f"{_CHECKPOINT}.resume": mutate_safetensors},
        partial(_train_briefly, resume=True),
    ),
}
