"""Fine-tunes YOLOv3-tiny with pytorchyolo or Ultralytics: the baselines of the training benchmark.

    python yolo_trainers.py TRAINER DIRECTORY SECONDS SEED

DIRECTORY holds a YOLO dataset, `coco.cfg`, `coco.weights`, and `adapted.cfg`, whose heads have the dataset's
class count. The script writes `predictions.json` there: for each test image, rows of left, top, right,
bottom, score and class id.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

INPUT_SIZE = 416
BATCH_SIZE = 8
SCORE_THRESHOLD = 0.005
IOU_THRESHOLD = 0.45

type Predictor = Callable[[Path], list[list[float]]]


def load_coco_model(directory: Path) -> Any:
    """Load the pretrained Darknet weights into a pytorchyolo model."""
    models = import_module("pytorchyolo.models")
    return models.load_model(str(directory / "coco.cfg"), str(directory / "coco.weights"))


def restore_numpy_sctypes() -> None:
    """Define `numpy.sctypes`, which NumPy 2 removed but pytorchyolo's dependency imgaug reads on import."""
    vars(np)["sctypes"] = {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64, np.longdouble],
    }


def train_pytorchyolo(directory: Path, budget_seconds: float, seed: int) -> Predictor:
    """Train pytorchyolo's model with its augmentation and loss, using Adam with linear warm-up and decay.

    pytorchyolo's own training loop is not used, because its warm-up is longer than the whole budget.
    """
    detect_image = import_module("pytorchyolo.detect").detect_image
    compute_loss = import_module("pytorchyolo.utils.loss").compute_loss
    import_module("pytorchyolo.utils.utils").provide_determinism(seed)

    model = import_module("pytorchyolo.models").load_model(str(directory / "adapted.cfg"))
    initial_state = model.state_dict()
    pretrained_state = {
        key: tensor
        for key, tensor in load_coco_model(directory).state_dict().items()
        if tensor.shape == initial_state[key].shape
    }
    model.load_state_dict(pretrained_state, strict=False)

    image_list = directory / "train.list"
    image_list.write_text("".join(f"{path}\n" for path in sorted((directory / "images/train").iterdir())))
    dataset = import_module("pytorchyolo.utils.datasets").ListDataset(
        str(image_list),
        img_size=INPUT_SIZE,
        multiscale=False,
        transform=import_module("pytorchyolo.utils.augmentations").AUGMENTATION_TRANSFORMS,
    )
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, collate_fn=dataset.collate_fn)

    optimizer = torch.optim.Adam(model.parameters())
    start_time = time.monotonic()
    while time.monotonic() - start_time < budget_seconds:
        for _, images, targets in loader:
            progress = (time.monotonic() - start_time) / budget_seconds
            if progress >= 1:
                break
            optimizer.param_groups[0]["lr"] = 1e-3 * min(0.05 + progress / 0.05, 1 - progress)
            loss, _ = compute_loss(model(images), targets, model)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    def predict_boxes(path: Path) -> Any:
        pixels = np.array(Image.open(path).convert("RGB"))
        return detect_image(model, pixels, INPUT_SIZE, SCORE_THRESHOLD, IOU_THRESHOLD).tolist()

    return predict_boxes


def train_ultralytics(directory: Path, budget_seconds: float, seed: int) -> Predictor:
    """Train Ultralytics' YOLOv3-tiny with default settings, from the COCO weights of the shared layers."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(directory))
    ultralytics = import_module("ultralytics")
    ultralytics.settings.update(sync=False)

    architecture = import_module("ultralytics.nn.tasks").yaml_model_load("yolov3-tiny.yaml")
    architecture["activation"] = "torch.nn.LeakyReLU(0.1)"
    (directory / "leaky.yaml").write_text(json.dumps(architecture))
    model = ultralytics.YOLO(directory / "leaky.yaml")
    source_blocks = [
        block
        for block in load_coco_model(directory).module_list
        if len(block) > 1 and isinstance(block[1], torch.nn.BatchNorm2d)
    ]
    target_blocks = [layer for layer in model.model.model if hasattr(layer, "bn")]
    for source, target in zip(source_blocks, target_blocks, strict=True):
        target.conv.load_state_dict(source[0].state_dict())
        target.bn.load_state_dict(source[1].state_dict())
    model.save(directory / "initial.pt")

    model = ultralytics.YOLO(directory / "initial.pt")
    # By default Ultralytics leaves one core unused.
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(os.cpu_count() or 1))
    options = {"imgsz": INPUT_SIZE, "device": "cpu", "project": directory, "verbose": False}
    model.train(
        data=directory / "data.yaml",
        time=budget_seconds / 3600,
        batch=BATCH_SIZE,
        seed=seed,
        plots=False,
        **options,
    )

    def predict_boxes(path: Path) -> Any:
        (result,) = model.predict(path, conf=SCORE_THRESHOLD, iou=IOU_THRESHOLD, **options)
        return result.boxes.data.tolist()

    return predict_boxes


TRAINERS = {"pytorchyolo": train_pytorchyolo, "ultralytics": train_ultralytics}


def main() -> None:
    trainer_name, directory, budget_seconds, seed = sys.argv[1:]
    restore_numpy_sctypes()
    predict_boxes = TRAINERS[trainer_name](Path(directory), float(budget_seconds), int(seed))
    predictions = {path.name: predict_boxes(path) for path in Path(directory, "images/test").iterdir()}
    Path(directory, "predictions.json").write_text(json.dumps(predictions))


if __name__ == "__main__":
    main()
