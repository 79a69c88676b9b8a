"""Finds the objects in an image that resemble a few examples.

The light base proposes class-agnostic boxes, which are ranked by the similarity of their frozen features to
the examples'. Nothing is trained, so the unlabeled part of the image never serves as background.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from model.boxes import Boxes, FloatArray, Size, box_area, elementwise_intersection_area
from model.images import DecodedImage
from model.inference.decoding import decode_predictions
from model.inference.letterbox import Letterbox
from model.network.forward import compute_layer_outputs, find_head_indices
from model.network.layers import BOX_FIELD_COUNT, Head, compute_max_stride, get_heads
from model.network.model import Model
from model.network.torch_module import Network
from model.network.weights import fuse_conv_batch_norm
from model.online_learning.network import to_input_tensor
from model.online_learning.proposals import calibrate_scores, select_proposals
from model.training.loss.assignment import wh_iou

_FEATURE_LAYER_INDICES = (4, 28)
"""The light base's last backbone layers of stride 8 and 16."""
_EXAMPLE_SIDE = 56
"""The geometric mean side of the examples after resizing, in input pixels."""
_MAX_INPUT_PIXELS = 600_000
_MAX_INPUT_SIDE = 2048
_MIN_OBJECTNESS = 1e-4
_MIN_SHAPE_IOU = 0.3
_MAX_CANDIDATE_COUNT = 1200
_DESCRIPTOR_GRID_SIZE = 3
_WHITENING_DAMPING = 1
"""As a fraction of the mean eigenvalue."""
_PRIOR_EXPONENT = 0.25
"""The weight of objectness and shape in a score, against 1 for similarity."""
_MAX_COVERAGE = 0.6
"""Two boxes show one object if their intersection exceeds this fraction of the smaller one."""
# The threshold follows the best score, which is about 0.65 for rigid objects and 0.2 for varied ones.
_THRESHOLD_EXPONENT = 1.45
_MIN_THRESHOLD = 0.07
_MAX_THRESHOLD = 0.55


class SimilarObjectFinder:
    """Holds the light base."""

    def __init__(self, light_base: Model) -> None:
        self._network = Network(*fuse_conv_batch_norm(light_base.layers, light_base.weights))
        self._network.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def find_similar(self, image: DecodedImage, examples: Boxes) -> Boxes:
        """Return proposals with calibrated scores, and with the class of `examples`, which has one."""
        size = _select_input_size(image.size, examples, compute_max_stride(self._network.layers))
        feature_maps, candidates = self._run_network(image, size)
        shape_iou = wh_iou(_get_sizes(candidates.xyxy), _get_sizes(examples.xyxy)).max(axis=1)
        rows = np.flatnonzero(shape_iou > _MIN_SHAPE_IOU)[:_MAX_CANDIDATE_COUNT]
        candidates = candidates[rows]
        if not len(candidates):
            return candidates

        regions = np.concatenate([examples.xyxy, candidates.xyxy]) / np.tile(image.size, 2)
        descriptors = torch.cat([_compute_descriptors(maps, regions) for maps in feature_maps], dim=1)
        cosines = (descriptors[len(examples) :] @ descriptors[: len(examples)].T).numpy() / len(feature_maps)
        similarities = (cosines.mean(axis=1) + cosines.max(axis=1)) / 2
        priors = shape_iou[rows] * candidates.scores / candidates.scores.max()
        scores = similarities.clip(0, 1) * priors**_PRIOR_EXPONENT
        candidates = candidates.replace(class_ids=examples.class_ids[0], scores=scores)
        proposals = _remove_covered(select_proposals(candidates), examples)
        threshold = min(proposals.scores.max(initial=0) ** _THRESHOLD_EXPONENT, _MAX_THRESHOLD)
        return calibrate_scores(proposals, max(threshold, _MIN_THRESHOLD))

    def _run_network(self, image: DecodedImage, size: Size) -> tuple[list[Tensor], Boxes]:
        """Return the feature maps, and the candidates by descending objectness, in image pixels."""
        pixels = image.ensure_resolution(max(size)).pixels
        interpolation = cv2.INTER_AREA if pixels.shape[1] > size[0] else cv2.INTER_LINEAR
        resized = np.asarray(cv2.resize(pixels, size, interpolation=interpolation), np.uint8)
        layers = self._network.layers
        indices = [*_FEATURE_LAYER_INDICES, *find_head_indices(layers)]
        outputs = compute_layer_outputs(layers, {-1: to_input_tensor(resized[None])}, indices, self._network)
        feature_count = len(_FEATURE_LAYER_INDICES)
        # One class with a probability of 1 makes each score the objectness. Each head has one anchor.
        agnostic_outputs = [
            functional.pad(output[0, :BOX_FIELD_COUNT].permute(1, 2, 0), (0, 1), value=math.inf).numpy()
            for output in outputs[feature_count:]
        ]
        heads = [Head(head.anchors, 1, head.scale_xy) for head in get_heads(layers)]
        letterbox = Letterbox(image.size, size, size)
        candidates = decode_predictions(agnostic_outputs, heads, letterbox, _MIN_OBJECTNESS)
        return outputs[:feature_count], Boxes.from_arrays(candidates.xyxy, scores=candidates.scores)


def _select_input_size(image_size: Size, examples: Boxes, stride: int) -> Size:
    example_side = np.exp(np.log(box_area(examples.xyxy)).mean() / 2)
    scale = min(
        _EXAMPLE_SIDE / example_side,
        math.sqrt(_MAX_INPUT_PIXELS / math.prod(image_size)),
        _MAX_INPUT_SIDE / max(image_size),
    )
    width, height = (max(round(side * scale / stride), 1) * stride for side in image_size)
    return width, height


def _get_sizes(xyxy: FloatArray) -> FloatArray:
    return xyxy[:, 2:] - xyxy[:, :2]


def _compute_descriptors(maps: Tensor, regions: FloatArray) -> Tensor:
    """Return a unit vector for each of (N, 4) `regions`, in fractions of the (1, channels, H, W) `maps`.

    The channels are whitened over the image, so that its common patterns count little.
    """
    cells = maps[0].flatten(1)
    cells = cells - cells.mean(dim=1, keepdim=True)
    eigenvalues, eigenvectors = torch.linalg.eigh(cells @ cells.T / cells.shape[1])
    gains = (eigenvalues.clamp(min=0) + _WHITENING_DAMPING * eigenvalues.mean() + 1e-6).rsqrt()
    whitened = (gains[:, None] * eigenvectors.T @ cells).reshape(maps.shape)
    cell_regions = maps.new_tensor(regions * np.tile(maps.shape[:1:-1], 2))
    pooled = roi_align(whitened, [cell_regions], _DESCRIPTOR_GRID_SIZE, sampling_ratio=2, aligned=True)
    return functional.normalize(pooled.flatten(1))


def _remove_covered(proposals: Boxes, examples: Boxes) -> Boxes:
    """Drop each proposal that shows the same object as an example, or as a proposal with a higher score."""
    xyxy = np.concatenate([examples.xyxy, proposals.xyxy])
    areas = box_area(xyxy)
    coverage = elementwise_intersection_area(xyxy[:, None], xyxy) / np.minimum(areas[:, None], areas)
    is_covered = (np.tril(coverage, -1) > _MAX_COVERAGE).any(axis=1)
    return proposals[~is_covered[len(examples) :]]
