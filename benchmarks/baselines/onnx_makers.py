"""Export detectors to ONNX with their makers' tools, and record the makers' own results and latency.

Runs in the environment of `onnx-requirements.txt`: `python onnx_makers.py DIRECTORY IMAGES NAME...`.
Each model gets `DIRECTORY/NAME/model.onnx` and `expected.json`, which the `onnx-import` benchmark reads.
Only DETR has trained weights. The others are seeded, with batch norm statistics from the images.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

SCORE_THRESHOLD = 0.25
IOU_THRESHOLD = 0.45
CLASS_NAMES = dict(enumerate(["cat", "dog", "bird"]))
_ULTRALYTICS_MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "yolo11": ("yolo11n", {"imgsz": 640}),
    "yolo11-dynamic": ("yolo11n", {"dynamic": True}),
    "yolo11-nms": ("yolo11n", {"nms": True, "conf": SCORE_THRESHOLD, "iou": IOU_THRESHOLD}),
    "yolov8": ("yolov8n", {"imgsz": (256, 320), "batch": 2}),
    "yolo12": ("yolo12n", {}),
    "yolov10": ("yolov10n", {"nms": False}),
    "yolo26": ("yolo26n", {"nms": False}),
    "rtdetr": ("rtdetr-l", {}),
    "segment": ("yolo11n-seg", {"imgsz": 64}),
    "pose": ("yolo11n-pose", {"imgsz": 64}),
    "classify": ("yolo11n-cls", {"imgsz": 64}),
}

type Predict = Callable[[Image.Image], Any]
"""Returns (N, 6) rows of xyxy, score and class id."""


def calibrate_network(network: Any, images: list[Image.Image], class_layers: list[Any], size: int) -> None:
    """Make a seeded network respond to its input, with a few scores above `SCORE_THRESHOLD`."""
    pixels = np.stack([np.asarray(image.resize((size, size))) for image in images])
    batch = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255

    def standardize_logits(layer: Any, _: object, logits: Any) -> None:
        # Scores that saturate at 1 would tie, and NMS could then keep any of them.
        scale = max(logits.std(), (logits.max() - logits.mean()) / 6)
        layer.bias.data = (layer.bias.data - logits.mean()) / scale - 3.4
        layer.weight.data /= scale

    network.eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
            module.momentum = 1
            # With a gain of 1, a deep random network amplifies rounding errors.
            torch.nn.init.constant_(module.weight, 0.3)
    for layer in class_layers:
        torch.nn.init.zeros_(layer.bias)
    hooks = [layer.register_forward_hook(standardize_logits) for layer in class_layers]
    with torch.no_grad():
        network(batch)
    for hook in hooks:
        hook.remove()
    network.eval()


def find_class_layers(network: Any, channel_count: int = len(CLASS_NAMES)) -> list[Any]:
    layers = (layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear))
    return [layer for layer in layers if len(layer.weight) == channel_count and layer.bias is not None]


def export_ultralytics(name: str, images: list[Image.Image]) -> Predict | None:
    architecture, options = _ULTRALYTICS_MODELS[name]
    ultralytics = import_module("ultralytics")
    model = ultralytics.YOLO(f"{architecture}.yaml")
    if model.task == "detect":
        model.model = type(model.model)(f"{architecture}.yaml", nc=len(CLASS_NAMES), verbose=False)
        model.model.names = CLASS_NAMES
        model.model.task = "detect"
        model.model.args = dict(import_module("ultralytics.utils").DEFAULT_CFG_DICT)
        if "nms" in options and not options["nms"]:
            model.model.end2end = True
        calibrate_network(model.model, images, find_class_layers(model.model), 320)
    Path(model.export(format="onnx", **{"imgsz": 320, "simplify": False, **options})).rename("model.onnx")
    if model.task != "detect":
        return None
    exported = (ultralytics.RTDETR if name == "rtdetr" else ultralytics.YOLO)("model.onnx")
    return lambda image: exported(image, conf=SCORE_THRESHOLD, iou=IOU_THRESHOLD, verbose=False)[0].boxes.data


def export_yolov5(_: str, images: list[Image.Image]) -> Predict:
    # The package imports a private module that huggingface_hub has since renamed.
    sys.modules["huggingface_hub.utils._errors"] = import_module("huggingface_hub.errors")
    cfg_path = Path(import_module("yolov5").__path__[0], "models/yolov5n.yaml")
    network = import_module("yolov5.models.yolo").DetectionModel(str(cfg_path), nc=len(CLASS_NAMES))
    network.names = CLASS_NAMES
    calibrate_network(network, images, [], 320)
    for layer in network.model[-1].m:
        layer.weight.data *= 8
        layer.bias.data.view(3, -1)[:, 4:] = torch.tensor([-2.5, 0, 0, 0])
    network.model[-1].export = True
    batch = torch.zeros(1, 3, 320, 320)
    network(batch)
    # The maker's exporter predates the default of `dynamo=True`.
    torch.onnx.export.__kwdefaults__["dynamo"] = False  # type: ignore[index]
    import_module("yolov5.export").export_onnx(network, batch, Path("model.pt"), 12, False, False)
    # The package's own wrapper of this session would look the file name up on a model hub.
    session = import_module("onnxruntime").InferenceSession("model.onnx")
    general = import_module("yolov5.utils.general")
    letterbox = import_module("yolov5.utils.augmentations").letterbox

    def predict(image: Image.Image) -> Any:
        pixels = letterbox(np.asarray(image), 320, auto=False)[0]
        arrays = {"images": pixels.transpose(2, 0, 1)[None] / np.float32(255)}
        output = torch.from_numpy(session.run(None, arrays)[0])
        [rows] = general.non_max_suppression(output, SCORE_THRESHOLD, IOU_THRESHOLD)
        rows[:, :4] = general.scale_boxes((320, 320), rows[:, :4], image.size[::-1])
        return rows

    return predict


def export_transformers(name: str, images: list[Image.Image]) -> Predict:
    transformers = import_module("transformers")
    dynamic_axes = None
    if name == "detr":
        processor = transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
        network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
        dynamic_axes = {"pixel_values": {2: "height", 3: "width"}, "pixel_mask": {1: "height", 2: "width"}}
    else:
        processor = transformers.RTDetrImageProcessor(size={"height": 320, "width": 320})
        config_type = transformers.DFineConfig if name == "d-fine" else transformers.RTDetrConfig
        config = config_type(id2label=CLASS_NAMES, decoder_layers=2)
        network = transformers.AutoModelForObjectDetection.from_config(config)
        calibrate_network(network, images, find_class_layers(network), 320)
    inputs = dict(sorted(processor(images[0], return_tensors="pt").items(), reverse=True))
    # The eager implementation of attention masks can be traced.
    network.set_attn_implementation("eager")
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        "model.onnx",
        input_names=list(inputs),
        output_names=["logits", "pred_boxes"],
        dynamic_axes=dynamic_axes,
        opset_version=17,
        dynamo=False,
    )
    network.config.save_pretrained(".")
    processor.save_pretrained(".")
    session = import_module("onnxruntime").InferenceSession("model.onnx")

    def predict(image: Image.Image) -> Any:
        arrays = {key: values.numpy() for key, values in processor(image, return_tensors="pt").items()}
        logits, boxes = map(torch.from_numpy, session.run(["logits", "pred_boxes"], arrays))
        outputs = transformers.utils.ModelOutput(logits=logits, pred_boxes=boxes)
        [result] = processor.post_process_object_detection(outputs, SCORE_THRESHOLD, [image.size[::-1]])
        return torch.column_stack([result["boxes"], result["scores"], result["labels"]])

    return predict


def export_rf_detr(_: str, images: list[Image.Image]) -> Predict:
    model = import_module("rfdetr").RFDETRNano(pretrain_weights=None, num_classes=2, device="cpu")
    network = model.model.model
    calibrate_network(network, images, find_class_layers(network), model.model.resolution)
    Path(model.export(output_dir=".")).rename("model.onnx")
    exported = import_module("rfdetr.inference").RFDETRInference("model.onnx")

    def predict(image: Image.Image) -> Any:
        result = exported.predict(image, threshold=SCORE_THRESHOLD)
        return np.column_stack([result.xyxy, result.confidence, result.class_id])

    return predict


def record_results(predict: Predict, image_paths: list[Path]) -> None:
    """Write each image's boxes, and the median CPU time of a prediction, to expected.json."""
    boxes = {}
    cpu_seconds = []
    for path in image_paths:
        image = Image.open(path).convert("RGB")
        start_time = time.process_time()
        boxes[str(path)] = predict(image).tolist()
        cpu_seconds.append(time.process_time() - start_time)
    result = {"boxes": boxes, "cpu_seconds": statistics.median(cpu_seconds)}
    Path("expected.json").write_text(json.dumps(result))


def main() -> None:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false")
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    exporters: dict[str, Callable[[str, list[Image.Image]], Predict | None]] = {
        **dict.fromkeys(_ULTRALYTICS_MODELS, export_ultralytics),
        **dict.fromkeys(["detr", "rt-detr", "d-fine"], export_transformers),
        "yolov5": export_yolov5,
        "rf-detr": export_rf_detr,
    }
    directory = Path(sys.argv[1]).resolve()
    image_paths = sorted(Path(sys.argv[2]).resolve().glob("*.png"))
    images = [Image.open(path).convert("RGB") for path in image_paths]
    for name in sys.argv[3:] or exporters:
        (directory / name).mkdir(parents=True, exist_ok=True)
        os.chdir(directory / name)
        torch.manual_seed(0)
        if predict := exporters[name](name, images):
            record_results(predict, image_paths)


if __name__ == "__main__":
    main()
