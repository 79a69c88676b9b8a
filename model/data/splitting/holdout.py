"""Select a holdout validation set for a dataset that has no validation split.

The split is a hash of the image id, so it is stable as images are added. To prevent leakage, related images
form a group, which is assigned by the hash of its first image.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from model.data.splitting.grouping import group_by_source_name, group_related_images
from model.data.splitting.sample import ImageSample, has_ground_truth
from model.errors import ProgressCallback

HOLDOUT_FRACTION = 0.15
MAX_HOLDOUT_IMAGES = 1000
_MIN_HOLDOUT_FRACTION = 0.1
_MAX_HOLDOUT_FRACTION = 0.34
_MIN_IMAGES_FOR_STABLE_HOLDOUT = 50
"""With fewer, the hash may hold out neither more than `HOLDOUT_FRACTION`, nor most boxes of a class."""


def select_holdout_images(
    samples: Sequence[ImageSample], progress: ProgressCallback
) -> tuple[set[str], bool]:
    """Return the ids of the validation images, and whether none of them resembles a training image.

    `samples` must be in natural sort order, and at least two must have ground truth.
    """
    positive_ids = {sample.image_id for sample in samples if has_ground_truth(sample)}
    groups = [
        [samples[index].image_id for index in indices] for indices in group_related_images(samples, progress)
    ]
    min_positive_count = _MIN_HOLDOUT_FRACTION * len(positive_ids)
    is_small = len(positive_ids) < _MIN_IMAGES_FOR_STABLE_HOLDOUT
    max_positive_count = max((HOLDOUT_FRACTION if is_small else _MAX_HOLDOUT_FRACTION) * len(positive_ids), 1)
    holdout_ids: set[str] = set()
    positive_count = 0
    costs = _compute_class_costs(samples, groups) if is_small else [0.0] * len(groups)
    hashes = [hash_to_fraction(group[0]) for group in groups]
    for cost, group_hash, group in sorted(zip(costs, hashes, groups, strict=True)):
        is_selected_by_hash = not cost and group_hash < HOLDOUT_FRACTION
        is_full = len(holdout_ids) >= MAX_HOLDOUT_IMAGES and positive_count > 0
        if is_full or (not is_selected_by_hash and positive_count >= min_positive_count):
            break
        group_count = len(positive_ids.intersection(group))
        if (is_selected_by_hash or group_count) and positive_count + group_count <= max_positive_count:
            holdout_ids.update(group)
            positive_count += group_count
    if positive_count:
        return holdout_ids, True
    positive_groups = [group for group in groups if not positive_ids.isdisjoint(group)]
    if len(positive_groups) > 1:
        # A few large groups, as with a few augmented photographs. A large holdout is better than a leak.
        smallest_group = min(positive_groups, key=len)
        return set(smallest_group), True
    return _select_last_frames(samples, positive_ids), False


def _compute_class_costs(samples: Sequence[ImageSample], groups: Sequence[Sequence[str]]) -> list[float]:
    """Return each group's sum of box fractions, over the classes of which it has more than half the boxes.

    Holding out a group with a positive cost would leave such a class too few boxes to learn from.
    """
    class_ids = {
        sample.image_id: sample.boxes.class_ids[sample.boxes.flags == 0].tolist() for sample in samples
    }
    totals = Counter(chain.from_iterable(class_ids.values()))
    costs = []
    for group in groups:
        counts = Counter(chain.from_iterable(class_ids[image_id] for image_id in group))
        costs.append(sum(count / totals[key] for key, count in counts.items() if 2 * count > totals[key]))
    return costs


def _select_last_frames(samples: Sequence[ImageSample], positive_ids: set[str]) -> set[str]:
    """Return the end of one continuous shot, which adjoins the other frames at only one point."""
    tail_count = min(max(round(HOLDOUT_FRACTION * len(positive_ids)), 1), MAX_HOLDOUT_IMAGES)
    positive_samples = [sample for sample in samples if sample.image_id in positive_ids]
    _, *later_sources = group_by_source_name(positive_samples).values()
    holdout_ids: set[str] = set()
    while later_sources and len(holdout_ids) < tail_count:
        holdout_ids.update(positive_samples[index].image_id for index in later_sources.pop())
    return holdout_ids or {positive_samples[-1].image_id}


def hash_to_fraction(text: str) -> float:
    """Map `text` deterministically to [0, 1)."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8]) / 2**64
