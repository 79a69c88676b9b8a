"""Measures how often one click, or tightening a rough box, gives a box that matches the label.

python -m benchmarks.quality.click_to_box [--split test] [--images 70] [--input-size 512] [DATASET ...]

Clicks fall within a tenth of the box's size from its center. The size prior comes from the training split.
"""

import argparse
import statistics
from collections import defaultdict
from functools import partial

import numpy as np

from benchmarks.common.measurement import time_call
from benchmarks.common.paths import SHARED_DIRECTORY
from model.boxes import FloatArray, box_iou
from model.data.discovery.open import open_dataset
from model.errors import ignore_progress
from model.images import read_image
from model.inference.download import download_model
from model.review.label_priors import LabelPriors
from model.segmentation.prompts import INPUT_SIZE, Prompt
from model.segmentation.ranking import rank_mask_boxes
from model.segmentation.segmenter import Segmenter
from model.segmentation.weights import SAM_WEIGHTS
from model.sequences import sample_evenly

DATASET_NAMES = ("aquarium", "cards", "chess", "road-signs")
MIN_IOU = 0.7
_CLICK_JITTER = 0.1
_MAX_ROUGH_MARGIN = 0.3
"""Of the box's size, on each side."""


def measure_dataset(segmenter: Segmenter, name: str, arguments: argparse.Namespace) -> dict[str, list[float]]:
    """Return each method's IoU for every sampled label, and the seconds of every encoding and click."""
    dataset = open_dataset(SHARED_DIRECTORY / "data" / name)
    image_ids_by_split = defaultdict(list)
    for image_id in dataset.images:
        image_ids_by_split[dataset.get_split(image_id)].append(image_id)
    priors = LabelPriors().update_images(dataset, image_ids_by_split["train"])
    rng = np.random.default_rng(0)
    results: dict[str, list[float]] = defaultdict(list)
    for image_id in sample_evenly(image_ids_by_split[arguments.split], arguments.images):
        labels = dataset.get_labels(image_id)
        region = (0, 0, *labels.size)
        pixels = read_image(dataset.get_image_path(image_id)).pixels
        seconds, feature_maps = time_call(partial(segmenter.encode_image, pixels))
        results["encode"].append(seconds)
        for row in rng.permutation(len(labels.boxes))[: arguments.boxes]:
            xyxy = labels.boxes.xyxy[row]
            size = xyxy[2:] - xyxy[:2]
            click = Prompt.from_click(tuple(xyxy[:2] + size * (0.5 + rng.uniform(-1, 1, 2) * _CLICK_JITTER)))
            rough_xyxy = xyxy + np.hstack([-size, size]) * rng.uniform(0, _MAX_ROUGH_MARGIN, 4)
            rough_box = Prompt.from_box(tuple(rough_xyxy))
            label_sizes = priors.get_relative_sizes(labels.boxes.class_ids[row])
            results["rough box"].append(_compute_best_iou(rough_xyxy[None], xyxy))
            for method, prompt in (("click", click), ("tightened", rough_box)):
                decode = partial(segmenter.decode_prompt, feature_maps, prompt.normalize_to_region(region))
                seconds, boxes = time_call(decode)
                results["decode"].append(seconds)
                boxes = boxes.scale_to_region(region)
                ranked_xyxy = rank_mask_boxes(boxes, prompt, labels.size, label_sizes)
                results[method].append(_compute_best_iou(ranked_xyxy[:1], xyxy))
                if prompt is click:
                    unweighted_xyxy = rank_mask_boxes(boxes, prompt, labels.size, label_sizes[:0])
                    results["click, no labels"].append(_compute_best_iou(unweighted_xyxy[:1], xyxy))
                    results["best of three"].append(_compute_best_iou(ranked_xyxy, xyxy))
    return results


def _compute_best_iou(candidates: FloatArray, xyxy: FloatArray) -> float:
    return float(box_iou(candidates, xyxy[None]).max(initial=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=DATASET_NAMES)
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=70, help="the maximum per dataset")
    parser.add_argument("--boxes", type=int, default=5, help="the maximum per image")
    parser.add_argument("--input-size", type=int, default=INPUT_SIZE)
    arguments = parser.parse_args()
    download_model(SAM_WEIGHTS, ignore_progress)
    segmenter = Segmenter(arguments.input_size)
    rates_by_method = defaultdict(list)
    for name in arguments.datasets:
        results = measure_dataset(segmenter, name, arguments)
        encode_seconds = statistics.median(results.pop("encode"))
        decode_seconds = statistics.median(results.pop("decode"))
        print(f"{name}: {len(results['click'])} boxes")
        print(f"  encode {encode_seconds:.2f} s, decode {decode_seconds:.3f} s")
        for method, ious in results.items():
            rates_by_method[method].append(np.mean(np.array(ious) >= MIN_IOU))
            print(f"  {method}: {rates_by_method[method][-1]:.0%} at IoU {MIN_IOU}", flush=True)
    for method, rates in rates_by_method.items():
        print(f"mean, {method}: {np.mean(rates):.1%}")


if __name__ == "__main__":
    main()
