"""Tiled (sliced) inference around any `Detector`."""

from dataclasses import replace

from model.boxes import Boxes, Size
from model.images import DecodedImage, IntensityScaling
from model.inference.detector import MIN_CANDIDATE_SCORE, Detector, compute_fingerprint
from model.inference.tiling import compute_tiling
from model.network.model import Preprocessing

_MAX_CONCURRENCY = 8
"""Each caller holds an image at up to full resolution."""


class TiledDetector:
    """Runs `detector` on overlapping tiles of `tile_size` pixels, `tile_count` along the long side."""

    def __init__(
        self,
        detector: Detector,
        tile_size: Size,
        tile_count: int,
        intensity_scaling: IntensityScaling = "robust",
    ) -> None:
        self._detector = detector
        self._preprocessing = Preprocessing(
            *tile_size, tile_count=tile_count, intensity_scaling=intensity_scaling
        )
        self.info = replace(
            detector.info,
            fingerprint=compute_fingerprint(detector.info.fingerprint, tile_size, tile_count),
            model_fingerprint=compute_fingerprint(detector.info.model_fingerprint, tile_size, tile_count),
            tile_count=tile_count,
            concurrency=min(detector.info.concurrency, _MAX_CONCURRENCY),
            # Overlapping tiles report the same object more than once.
            capabilities=replace(detector.info.capabilities, needs_nms=True),
        )

    def detect_candidates(self, image: DecodedImage, score_threshold: float = MIN_CANDIDATE_SCORE) -> Boxes:
        image = image.ensure_scaling(self._preprocessing.intensity_scaling)
        # The wrapped detector pads each tile to its own stride.
        tiling = compute_tiling(image.size, self._preprocessing, stride=1)
        return tiling.merge_candidates(
            [self._detector.detect_candidates(tile, score_threshold) for tile in tiling.iter_tiles(image)]
        )

    def close(self) -> None:
        self._detector.close()
