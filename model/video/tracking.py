"""Box tracking between two frames: Median Flow, with multi-scale template matching as the fallback.

Median Flow is from Kalal et al., "Forward-Backward Error: Automatic Detection of Tracking Failures" (2010).
Matches are scored by normalized cross-correlation (NCC). Each stage's gain is measured with
`benchmarks.quality.box_propagation`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from model.boxes import Boxes, FloatArray, box_area, clip_boxes_to_image
from model.images import DecodedImage, Pixels
from model.video.frames import compute_changed_fraction, create_thumbnail

type GrayImage = NDArray[Any]

MAX_TRACKED_BOXES = 300

_WORKING_LONG_SIDE = 640
_MIN_VISIBLE_FRACTION = 0.4
_MAX_SCORE = 0.99
_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])

# Shot boundary detection
_STATIC_PIXEL_THRESHOLD = 12
_MAX_STATIC_CHANGED_FRACTION = 0.5
_SHOT_IMAGE_SIDE = 128
_MIN_SHOT_NCC = 0.4

# Median Flow
_POINT_GRID = np.stack(np.meshgrid(*[np.linspace(0.15, 0.85, 7)] * 2), axis=-1).reshape(-1, 2)
_MAX_FORWARD_BACKWARD_ERROR = 1.5
"""In pixels at the working resolution."""
_MIN_POINT_COUNT = 8
_MIN_FLOW_NCC = 0.55

# Template matching
_TEMPLATE_SIDE = 32
_TEMPLATE_SCALES = (0.72, 0.8, 0.9, 1.0, 1.12, 1.25, 1.4)
_HALF_BOXES = np.array([(0, 0, 1, 0.5), (0, 0.5, 1, 1), (0, 0, 0.5, 1), (0.5, 0, 1, 1)])
_MIN_SEARCH_RADIUS = 0.15
"""As a fraction of the frame's long side. The radius is at least the box's own long side."""
_MIN_TEMPLATE_NCC = 0.75
"""Higher than `_MIN_FLOW_NCC`, because the maximum over many positions is often high by chance."""

# Extending truncated boxes
_BORDER_TOLERANCE_PIXELS = 1
_MIN_EXTENSION_PIXELS = 3
_HISTOGRAM_BINS = 8
"""Per color channel."""
_BACKGROUND_MARGIN = 0.5
"""As a fraction of the box size: the ring that the background histogram is sampled from."""


class _Match(NamedTuple):
    ncc: float
    xyxy: FloatArray


def track_boxes(before: DecodedImage, after: DecodedImage, boxes: Boxes) -> Boxes:
    """Locate `boxes` of frame `before` in frame `after`, and return those found, with their NCC as the score.

    Coordinates are full-resolution pixels. Nothing is tracked across a shot boundary or a change of size.
    """
    if before.size != after.size or min(before.size) < _TEMPLATE_SIDE:
        return Boxes.from_arrays()
    scale = min(_WORKING_LONG_SIDE / max(before.size), 1)
    width, height = (max(round(side * scale), _TEMPLATE_SIDE) for side in before.size)
    size = (width, height)
    source_rgb, target_rgb = (
        np.asarray(cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        for frame in (before, after)
    )
    if not is_same_shot(source_rgb, target_rgb):
        return Boxes.from_arrays()
    source = cv2.cvtColor(source_rgb, cv2.COLOR_RGB2GRAY)
    target = cv2.cvtColor(target_rgb, cv2.COLOR_RGB2GRAY)
    xyxy_scale = np.tile(np.divide(size, before.size), 2)
    source_xyxy = clip_boxes_to_image(boxes.xyxy, before.size) * xyxy_scale
    indices = np.flatnonzero((source_xyxy[:, 2:] - source_xyxy[:, :2]).min(axis=1) >= 2)[:MAX_TRACKED_BOXES]
    flow_boxes = _track_median_flow(source, target, source_xyxy[indices])
    tracked = []
    for index, flow_box in zip(indices.tolist(), flow_boxes, strict=True):
        match = _track_box(source, target, source_xyxy[index], flow_box)
        if match is None:
            continue
        visible = clip_boxes_to_image(match.xyxy, size)
        if box_area(visible) >= _MIN_VISIBLE_FRACTION * box_area(match.xyxy):
            is_truncated = np.abs(source_xyxy[index] - (0, 0, *size)) < _BORDER_TOLERANCE_PIXELS
            xyxy = _extend_truncated_edges(target_rgb, visible, is_truncated) / xyxy_scale
            tracked.append(boxes[[index]].replace(xyxy=xyxy, scores=min(match.ncc, _MAX_SCORE)))
    return Boxes.concatenate(tracked)


def is_same_shot(before: Pixels, after: Pixels) -> bool:
    """Return whether two RGB frames have no shot boundary between them.

    Frame differencing accepts a static camera, and correlation of band-passed frames accepts a moving one.
    """
    thumbnails = create_thumbnail(before), create_thumbnail(after)
    if compute_changed_fraction(*thumbnails, _STATIC_PIXEL_THRESHOLD) <= _MAX_STATIC_CHANGED_FRACTION:
        return True
    margin = _SHOT_IMAGE_SIDE // 5
    template = _compute_difference_of_gaussians(before)[margin:-margin, margin:-margin]
    if template.std() < 0.5:
        return False
    ncc_map = cv2.matchTemplate(_compute_difference_of_gaussians(after), template, cv2.TM_CCOEFF_NORMED)
    return bool(ncc_map.max() >= _MIN_SHOT_NCC)


def _compute_difference_of_gaussians(pixels: Pixels) -> GrayImage:
    resized = cv2.resize(pixels, (_SHOT_IMAGE_SIDE, _SHOT_IMAGE_SIDE), interpolation=cv2.INTER_AREA)
    gray = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY).astype(np.float32)
    response = cv2.GaussianBlur(gray, (0, 0), 1) - cv2.GaussianBlur(gray, (0, 0), 3)
    # Soft clipping keeps one high-contrast edge or object from dominating the correlation.
    return np.asarray(np.tanh(response / 4) * 4)


def _track_box(
    source: GrayImage, target: GrayImage, box: FloatArray, flow_box: FloatArray | None
) -> _Match | None:
    """Accept `flow_box` if its NCC is high enough; otherwise match the whole box, and then its halves."""
    if flow_box is not None and (ncc := _compute_ncc(source, target, box, flow_box)) >= _MIN_FLOW_NCC:
        return _Match(ncc, flow_box)
    if match := _match_bidirectionally(source, target, box):
        return match
    if (box[2:] - box[:2]).min() < _TEMPLATE_SIDE:
        return None
    return max(_match_half_templates(source, target, box), key=lambda match: match.ncc, default=None)


def _track_median_flow(source: GrayImage, target: GrayImage, xyxy: FloatArray) -> list[FloatArray | None]:
    """Track a grid of points in each of the (N, 4) boxes by pyramidal Lucas-Kanade optical flow.

    A box's result is None if too few of its points pass the forward-backward check.
    """
    if not len(xyxy):
        return []
    grids = xyxy[:, None, :2] + _POINT_GRID * (xyxy[:, None, 2:] - xyxy[:, None, :2])
    optical_flow: Any = cv2.SparsePyrLKOpticalFlow.create((15, 15), 4)
    points = grids.reshape(-1, 1, 2).astype(np.float32)
    forward_points, forward_status, _ = optical_flow.calc(source, target, points, None)
    backward_points, backward_status, _ = optical_flow.calc(target, source, forward_points, None)
    errors = np.linalg.norm(backward_points - points, axis=2)
    is_inlier = (forward_status & backward_status).astype(bool) & (errors < _MAX_FORWARD_BACKWARD_ERROR)
    return [
        _apply_median_motion(box, grid[mask], moved_grid[mask]) if mask.sum() >= _MIN_POINT_COUNT else None
        for box, grid, moved_grid, mask in zip(
            xyxy, grids, forward_points.reshape(grids.shape), is_inlier.reshape(len(xyxy), -1), strict=True
        )
    ]


def _apply_median_motion(box: FloatArray, points: FloatArray, moved_points: FloatArray) -> FloatArray:
    """Scale `box` by the median ratio of pairwise point distances, and shift it by the median offset."""
    first, second = np.triu_indices(len(points), 1)
    distances = np.linalg.norm(points[first] - points[second], axis=1)
    moved_distances = np.linalg.norm(moved_points[first] - moved_points[second], axis=1)
    scale = np.clip(np.median(moved_distances / distances), 0.5, 2)
    moved_box: FloatArray = box * scale + np.tile(np.median(moved_points - points * scale, axis=0), 2)
    return moved_box


def _match_half_templates(source: GrayImage, target: GrayImage, box: FloatArray) -> Iterator[_Match]:
    """Match each half of `box` separately: an object that exits or rotates may keep one half unchanged."""
    for half in np.tile(box[:2], 2) + _HALF_BOXES * _get_tiled_size(box):
        if match := _match_bidirectionally(source, target, half):
            xyxy = match.xyxy + (box - half) * (_get_tiled_size(match.xyxy) / _get_tiled_size(half))
            if (ncc := _compute_ncc(source, target, box, xyxy)) >= _MIN_FLOW_NCC:
                yield _Match(ncc, xyxy)


def _match_bidirectionally(source: GrayImage, target: GrayImage, box: FloatArray) -> _Match | None:
    """Return the best template match, provided that matching it in reverse leads back to `box`."""
    match = _match_template(source, target, box)
    if match.ncc < _MIN_TEMPLATE_NCC:
        return None
    # A similar-looking distractor matches itself in `source`, not `box`.
    reverse_box = _match_template(target, source, match.xyxy).xyxy
    return match if (np.abs(reverse_box - box) < _get_tiled_size(box) / 4).all() else None


def _match_template(source: GrayImage, target: GrayImage, box: FloatArray) -> _Match:
    """Search `target` near `box`, at several scales, for the content of `box` in `source`."""
    box_size = box[2:] - box[:2]
    radius = max(box_size.max(), _MIN_SEARCH_RADIUS * max(target.shape))
    window_box = clip_boxes_to_image(
        box + _OUTWARD_SIGNS * radius, (target.shape[1], target.shape[0])
    ).round()
    downscale = min(_TEMPLATE_SIDE / float(np.sqrt(box_size.prod())), 1)
    patch = _crop_image(source, box)
    window = _scale_image(_crop_image(target, window_box), downscale)
    window_stride = np.tile((window_box[2:] - window_box[:2]) / window.shape[::-1], 2)
    best = _Match(0.0, box)
    # NCC is undefined for a uniform template.
    for scale in _TEMPLATE_SCALES if patch.std() >= 1 else ():
        template = _scale_image(patch, downscale * scale)
        height, width = template.shape
        if height <= window.shape[0] and width <= window.shape[1] and template.std() >= 1:
            _, ncc, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))
            if ncc > best.ncc:
                xyxy = np.array([x, y, x + width, y + height]) * window_stride + np.tile(window_box[:2], 2)
                best = _Match(ncc, xyxy)
    return best


def _compute_ncc(
    source: GrayImage, target: GrayImage, source_box: FloatArray, target_box: FloatArray
) -> float:
    """Return the NCC of the two boxes' contents, over the part of `target_box` inside the frame."""
    visible = clip_boxes_to_image(target_box, (target.shape[1], target.shape[0]))
    if box_area(visible) <= 0:
        return 0
    scale = (source_box[2] - source_box[0]) / (target_box[2] - target_box[0])
    source_patch, target_patch = (
        cv2.resize(_crop_image(image, box), (_TEMPLATE_SIDE, _TEMPLATE_SIDE), interpolation=cv2.INTER_AREA)
        for image, box in ((source, source_box + (visible - target_box) * scale), (target, visible))
    )
    if source_patch.std() < 1:
        return 0
    return float(cv2.matchTemplate(target_patch, source_patch, cv2.TM_CCOEFF_NORMED)[0, 0])


def _extend_truncated_edges(pixels: Pixels, box: FloatArray, is_truncated: NDArray[np.bool_]) -> FloatArray:
    """Grow `box` over the newly visible part of an entering object, by color histogram back-projection.

    `is_truncated` (4,) marks the xyxy edges that lay on the border of the previous frame.
    """
    size = (pixels.shape[1], pixels.shape[0])
    max_box = np.where(is_truncated, (0, 0, *size), box)
    if np.abs(max_box - box).max() < _MIN_EXTENSION_PIXELS:
        return max_box
    context_box = clip_boxes_to_image(
        max_box + _OUTWARD_SIGNS * _BACKGROUND_MARGIN * _get_tiled_size(box), size
    )
    foreground_counts, context_counts, inner_counts = (
        np.bincount(_quantize_colors(pixels, region).ravel(), minlength=_HISTOGRAM_BINS**3)
        for region in (box, context_box, max_box)
    )
    background_counts = np.maximum(context_counts - inner_counts, 0)
    foreground = foreground_counts / foreground_counts.sum()
    background = background_counts / max(background_counts.sum(), 1)
    # P(object | color). The smoothing gives 0.5 to a color that is in neither histogram.
    posterior = (foreground + 1e-4) / (foreground + background + 2e-4)
    threshold = posterior @ (foreground + background) / 2
    extended = box.copy()
    for edge in np.flatnonzero(is_truncated):
        strip = box.copy()
        strip[edge] = max_box[edge]
        strip[edge - 2] = box[edge]
        profile = posterior[_quantize_colors(pixels, strip)].mean(axis=edge % 2)[:: _OUTWARD_SIGNS[edge]]
        line_count = np.cumsum([0, *(profile - threshold)]).argmax()
        extended[edge] += (max_box[edge] - box[edge]) * line_count / len(profile)
    return extended


def _quantize_colors(pixels: Pixels, box: FloatArray) -> NDArray[np.int64]:
    """Return the (h, w) histogram bin indices of the pixels in `box`."""
    return np.asarray(_crop_image(pixels, box) // (256 // _HISTOGRAM_BINS) @ _HISTOGRAM_BINS ** np.arange(3))


def _get_tiled_size(box: FloatArray) -> FloatArray:
    """Return (width, height, width, height), which broadcasts against xyxy."""
    return np.tile(box[2:] - box[:2], 2)


def _scale_image(image: GrayImage, factor: float) -> GrayImage:
    size = [max(round(side * factor), 1) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _crop_image(image: NDArray[Any], box: FloatArray) -> NDArray[Any]:
    """Return the view of `image` under `box`, at least 1 × 1 pixels."""
    left, top, right, bottom = np.maximum(box.round(), 0).astype(int).tolist()
    left = min(left, image.shape[1] - 1)
    top = min(top, image.shape[0] - 1)
    return image[top : max(bottom, top + 1), left : max(right, left + 1)]
