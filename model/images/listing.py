"""Finds the image files in a directory, and those that look like images but are not listed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from model.errors import FileError
from model.files import sort_naturally, walk_files
from model.images.decoding import read_image_header
from model.images.writing import WRITABLE_SUFFIXES

IMAGE_SUFFIXES = (
    *WRITABLE_SUFFIXES,
    *(".heic", ".heif", ".hif", ".avif", ".gif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".mpo", ".dib", ".ppm", ".pgm", ".pbm", ".pnm"),
)
"""The suffixes that are listed. The decoder is selected by the file's content."""

_UNSUPPORTED_SUFFIXES = (
    *(".jxl", ".jxr", ".psd", ".xcf", ".svg", ".eps", ".exr", ".hdr", ".pfm", ".tga", ".pcx", ".qoi"),
    *(".dds", ".ico", ".dcm", ".dicom", ".fits", ".svs", ".ndpi", ".czi", ".nd2"),
    # Camera raw formats.
    *(".dng", ".raw", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef", ".srw"),
)
_NON_IMAGE_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml", ".csv", ".npy", ".bak", ".ovr", ".thm")
"""Label and sidecar files, of which a dataset may have one per image."""
_MAX_MISSES_PER_SUFFIX = 50


def is_image_file(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def find_images(directory: Path, recursive: bool = True) -> list[str]:
    """Return the relative paths of the images under `directory`, in natural sort order."""
    return sort_naturally([name for name in walk_files(directory, recursive) if is_image_file(name)])


def find_skipped_images(directory: Path, files: Iterable[str]) -> list[str]:
    """Return those of `files`, relative to `directory`, that are images which `find_images` omits.

    They have an unsupported format's suffix, or an unknown suffix and a supported format's content.
    """
    ignored_suffixes = (*_NON_IMAGE_SUFFIXES, *IMAGE_SUFFIXES)
    skipped_files = []
    unknown_files = []
    for file in files:
        lowercase_name = file.lower()
        if lowercase_name.endswith(_UNSUPPORTED_SUFFIXES):
            skipped_files.append(file)
        elif not lowercase_name.endswith(ignored_suffixes):
            unknown_files.append(file)
    # Large numbers of other files, such as point clouds, must not each be opened.
    miss_counts = Counter[str]()
    for file in unknown_files:
        suffix = PurePosixPath(file).suffix.lower()
        if miss_counts[suffix] >= _MAX_MISSES_PER_SUFFIX:
            continue
        try:
            read_image_header(directory / file)
        except FileError:
            miss_counts[suffix] += 1
        else:
            skipped_files.append(file)
    return sort_naturally(skipped_files)


def describe_skipped_images(files: Sequence[str]) -> str:
    """Return a message with the count, suffixes and remedy for a non-empty `find_skipped_images` result."""
    suffix_counts = Counter(PurePosixPath(file).suffix.lower() for file in files)
    counts = ", ".join(
        f"{count:,} {suffix or 'without a suffix'}" for suffix, count in suffix_counts.most_common(5)
    )
    remedies = []
    if any(suffix in _UNSUPPORTED_SUFFIXES for suffix in suffix_counts):
        remedies.append("convert unsupported formats to JPEG, PNG or TIFF")
    if any(suffix not in _UNSUPPORTED_SUFFIXES for suffix in suffix_counts):
        remedies.append("add an image suffix such as .jpg where there is none")
    subject = "1 image file was" if len(files) == 1 else f"{len(files):,} image files were"
    return f"{subject} skipped ({counts}); {', and '.join(remedies)}"
