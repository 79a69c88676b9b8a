"""Group related images, which leak information if they are in different splits.

Images are related if they are near-duplicates, augmented copies of one source, or consecutive video frames.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product

from model.boxes import FloatArray
from model.data.formats.writer import UNSPLIT
from model.data.layout.naming import get_directory, get_stem, infer_directory_split, is_image_directory_name
from model.data.splitting.sample import ImageSample
from model.errors import ProgressCallback
from model.files import sort_naturally
from model.near_duplicates import compute_image_descriptors, find_connected_components, find_similar_pairs

_MIN_ADJACENT_FRAME_CORRELATION = 0.85
_MAX_COMPARED_COPIES = 8
"""Bounds the comparisons between the copies of two consecutive frames."""
_DIGITS = re.compile("[0-9]+")
# Roboflow replaces the dot of the source's suffix, and appends again each time an image is exported.
_ROBOFLOW_SUFFIX = re.compile(r"(?:[_-](?:jpe?g|png|bmp|webp|tiff?|heic|avif))*\.rf\..*", re.IGNORECASE)
_AUGMENTATION_AFFIX = re.compile(
    r"^aug(?:mented)?[_-]?\d*[_-]|[_-](?:aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated)?)[_-]?\d{0,6}$",
    re.IGNORECASE,
)


def group_related_images(
    samples: Sequence[ImageSample], progress: ProgressCallback, *, joins_frames: bool = True
) -> list[list[int]]:
    """Partition the indices of `samples` into groups. The groups do not depend on the current splits.

    `joins_frames` errs on the safe side: it also joins similar photographs that are numbered consecutively.
    """
    descriptors = compute_image_descriptors([sample.path for sample in samples], progress)
    pairs = find_similar_pairs(descriptors)
    indices_by_source = group_by_source_name(samples)
    for indices in indices_by_source.values():
        # Splits that number their images separately share names too, so only an affix shows a copy.
        if any(_is_augmented(samples[index].image_id) for index in indices):
            pairs += pairwise(indices)
    if joins_frames:
        pairs += _find_adjacent_frames(samples, descriptors, indices_by_source)
    return find_connected_components(len(samples), pairs)


def group_by_source_name(samples: Sequence[ImageSample]) -> dict[str, list[int]]:
    """Return the indices of `samples` by source name, in natural order, which for frames is time order."""
    indices_by_source = defaultdict(list)
    for index, sample in enumerate(samples):
        source_stem = _get_source_stem(sample.image_id)
        indices_by_source[remove_split_directories(get_directory(sample.image_id)) + source_stem].append(
            index
        )
    return {name: indices_by_source[name] for name in sort_naturally(list(indices_by_source))}


@lru_cache(maxsize=1024)
def remove_split_directories(directory: str) -> str:
    """Return `directory` without the components that moving an image to another split may change."""
    return "".join(
        f"{name}/"
        for name in directory.split("/")[:-1]
        if not (name == UNSPLIT or infer_directory_split(name) or is_image_directory_name(name))
    )


def _get_source_stem(image_id: str) -> str:
    """Return the stem of the image that `image_id` is an augmented copy of, or else its own stem."""
    return _AUGMENTATION_AFFIX.sub("", _ROBOFLOW_SUFFIX.sub("", get_stem(image_id)))


def _is_augmented(image_id: str) -> bool:
    return _get_source_stem(image_id) != get_stem(image_id)


def _find_adjacent_frames(
    samples: Sequence[ImageSample], descriptors: FloatArray, indices_by_source: dict[str, list[int]]
) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of similar images of one size whose source names are consecutive."""
    for (name, indices), (next_name, next_indices) in pairwise(indices_by_source.items()):
        if _DIGITS.sub("", name) != _DIGITS.sub("", next_name):
            continue
        for first, second in product(indices[:_MAX_COMPARED_COPIES], next_indices[:_MAX_COMPARED_COPIES]):
            is_similar = descriptors[first] @ descriptors[second] >= _MIN_ADJACENT_FRAME_CORRELATION
            if is_similar and samples[first].size == samples[second].size:
                yield first, second
