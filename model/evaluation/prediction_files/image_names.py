"""Match the image names in a predictions file to a dataset's images."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from model.data.dataset import Dataset
from model.errors import FileError
from model.evaluation.coco.ids import CocoId, escape_undecodable_bytes, get_stem_id
from model.evaluation.prediction_files.records import AmbiguousSplitError
from model.video.frames import sanitize_stem

_EXTRACTED_FRAME_STEM = re.compile(r"(.+)-[0-9a-f]{6}(-[0-9]{6,12})")
"""The names of `FrameNamer`: the video's stem, its content hash and the frame index."""


def format_frame_name(video_name: str, frame_index: int) -> str:
    """Return the name that matches a video's frame once it is extracted into a dataset."""
    return f"{sanitize_stem(PurePosixPath(video_name).stem)}-{frame_index:06}"


def match_image_names(
    path: Path,
    dataset: Dataset,
    names: Collection[CocoId],
    *,
    preferred_images: Collection[str],
    source_directory: str = "",
) -> dict[CocoId, str]:
    """Map `names`, which are paths, file names, stems or numeric stems, to image ids.

    Among images with the same file name, the choice is by the longest common path suffix, then by
    `preferred_images`, and then by the directory that holds all `names`. `source_directory` is the end of the
    path that the names are relative to. A name without an image is omitted. Raise `FileError` for `path` if
    no name matches, if a number matches no stem, or if a name stays ambiguous.
    """
    images_by_name = _index_images(dataset.images)
    candidates_by_name: dict[CocoId, list[str]] = {}
    directories: dict[CocoId, list[str]] = {}
    for name in names:
        *directories[name], file_name = _split_path(f"{source_directory}/{name}")
        if candidates := images_by_name.get(name if isinstance(name, int) else file_name):
            candidates_by_name[name] = candidates
        elif isinstance(name, int):
            # Numbers that match only in part are ids from some annotation file, rather than stems.
            raise _create_unknown_image_error(path, name)
    if names and not candidates_by_name:
        raise _create_unknown_image_error(path, next(iter(names)))

    name_counts = Counter(
        directory
        for candidates in candidates_by_name.values()
        for directory in {image_id.rpartition("/")[0] for image_id in candidates}
    )
    matches_by_image = defaultdict[str, list[tuple[int, CocoId]]](list)
    for name, candidates in candidates_by_name.items():
        ranks = {
            image_id: (
                _count_common_directories(directories[name], _split_path(f"{dataset.root.name}/{image_id}")),
                image_id in preferred_images,
                name_counts[image_id.rpartition("/")[0]] == len(candidates_by_name),
            )
            for image_id in candidates
        }
        best_rank = max(ranks.values())
        best_id, *tied_ids = (image_id for image_id, rank in ranks.items() if rank == best_rank)
        if tied_ids:
            cause = f"the image name {name!r} matches both {best_id} and {tied_ids[0]}"
            if dataset.get_split(best_id) != dataset.get_split(tied_ids[0]):
                raise AmbiguousSplitError(path, cause)
            raise FileError(path, f"{cause}; name each image by its relative path")
        matches_by_image[best_id].append((best_rank[0], name))

    # The file may also cover a removed image of the same name in another directory.
    image_by_name: dict[CocoId, str] = {}
    for image_id, matches in matches_by_image.items():
        max_common_count = max(common_count for common_count, _ in matches)
        best_names = [name for common_count, name in matches if common_count == max_common_count]
        if len({tuple(directories[name]) for name in best_names}) > 1:
            raise FileError(path, f"both {best_names[0]!r} and {best_names[-1]!r} match {image_id}")
        image_by_name |= dict.fromkeys(best_names, image_id)
    return image_by_name


def _index_images(image_ids: Sequence[str]) -> dict[CocoId, list[str]]:
    images_by_name = defaultdict[CocoId, list[str]](list)
    for image_id in image_ids:
        file_name = _split_path(image_id)[-1]
        stem = PurePosixPath(file_name).stem
        names = {file_name, stem, get_stem_id(file_name)}
        if frame_match := _EXTRACTED_FRAME_STEM.fullmatch(stem):
            names.add("".join(frame_match.groups()))
        for name in names:
            images_by_name[name].append(image_id)
    return images_by_name


def _split_path(name: str) -> list[str]:
    """Split a path from any operating system into components that compare equal across systems."""
    return re.split(r"[/\\]+", unicodedata.normalize("NFC", escape_undecodable_bytes(name)))


def _count_common_directories(directories: Sequence[str], image_path: Sequence[str]) -> int:
    """Count the trailing `directories` that precede the file name in `image_path`.

    YOLO text files mirror the directory `images` as `labels`.
    """
    count = 0
    for directory, image_directory in zip(reversed(directories), reversed(image_path[:-1]), strict=False):
        if directory != image_directory and (directory, image_directory) != ("labels", "images"):
            break
        count += 1
    return count


def _create_unknown_image_error(path: Path, name: CocoId) -> FileError:
    return FileError(
        path,
        f"{name!r} matches no image of the dataset: each image must be identified by its file name, "
        "with or without the suffix",
    )
