"""Extract a zipped dataset into a new directory beside the archive, within limits."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path, PureWindowsPath

from model.data.staging import create_staging_directory
from model.errors import FileError, ProgressCallback, wrap_os_errors
from model.files import require_regular_file
from model.images import is_image_file

MAX_FILE_COUNT = 500_000
MAX_TOTAL_BYTES = 100 * 10**9
MAX_DEPTH = 32
MAX_COMPRESSION_RATIO = 100
"""Images hardly compress, and label files by about 10."""
_MIN_BYTES_FOR_RATIO_LIMIT = 100 * 10**6
_MAX_INDEX_BYTES = 100 * 10**6
_CHUNK_BYTES = 2**20
# `zipfile` decompresses each chunk of the other methods without a bound on its size.
_SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1
_INDEX_ENTRY_SIGNATURE = b"PK\x01\x02"


@dataclass(frozen=True)
class ArchiveSummary:
    image_count: int
    total_bytes: int
    """After extraction."""


def inspect_archive(path: Path) -> ArchiveSummary:
    """Read the archive's index. Raise `FileError` if it is invalid, unsafe or over a limit."""
    with _open_archive(path) as archive:
        return _summarize_members(path, _list_members(path, archive))


def extract_archive(path: Path, output_directory: Path, progress: ProgressCallback) -> None:
    """Extract into `output_directory`, which must not exist. It appears only when it is complete."""
    staging_path = output_directory.with_name(f".{output_directory.name}.extracting")
    with _open_archive(path) as archive:
        members = _list_members(path, archive)
        _summarize_members(path, members)
        with (
            wrap_os_errors(output_directory),
            create_staging_directory(staging_path, output_directory) as staging,
        ):
            for index, (parts, member) in enumerate(members):
                destination = staging.joinpath(*parts)
                try:
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as source, destination.open("xb") as output:
                        while chunk := source.read(_CHUNK_BYTES):
                            progress(index, len(members))
                            output.write(chunk)
                except FileExistsError, NotADirectoryError:
                    raise FileError(path, f"{member.filename} has the same name as another entry") from None
            if os.path.lexists(output_directory):
                raise FileError(output_directory, "the output directory already exists")
            staging.rename(output_directory)


class _BoundedFile(FileIO):
    """`ZipFile` reads the whole index in one call, so its limits are checked there, before it is parsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_INDEX_BYTES:
            raise zipfile.BadZipFile(f"its index is over the limit of {_MAX_INDEX_BYTES // 10**6} MB")
        content = super().read(size)
        # Parsed entries take about eight times the memory of the index.
        if (entry_count := content.count(_INDEX_ENTRY_SIGNATURE)) > MAX_FILE_COUNT:
            cause = f"it has {entry_count:,} entries, over the limit of {MAX_FILE_COUNT:,}"
            raise FileError(Path(str(self.name)), cause)
        return content


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip file, and re-raise errors in reading it as `FileError`."""
    require_regular_file(path)
    try:
        # macOS writes UTF-8 names without the flag that declares them.
        with (
            wrap_os_errors(path),
            _BoundedFile(path) as file,
            zipfile.ZipFile(file, metadata_encoding="utf-8") as archive,
        ):
            yield archive
    except UnicodeDecodeError:
        raise FileError(path, "its file names are not UTF-8; extract it with the file manager") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise FileError(path, "the zip archive is damaged or incomplete", detail=str(error)) from None


def _list_members(path: Path, archive: zipfile.ZipFile) -> list[tuple[list[str], zipfile.ZipInfo]]:
    """Return each file's validated path components, without a top directory that all files share."""
    members = []
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not parts or name.endswith("/") or "__MACOSX" in parts or parts[-1] == ".DS_Store":
            continue
        if cause := _get_member_error(member, name, parts):
            raise FileError(path, f"{member.filename} {cause}, so nothing was extracted")
        members.append((parts, member))
    if len({parts[0] for parts, _ in members}) == 1 and all(len(parts) > 1 for parts, _ in members):
        top_name = members[0][0][0]
        # A directory such as `train` carries information, so only a repetition of the name is dropped.
        if top_name.casefold() == path.stem.casefold():
            return [(parts[1:], member) for parts, member in members]
    return members


def _get_member_error(member: zipfile.ZipInfo, name: str, parts: list[str]) -> str | None:
    # Windows ignores trailing dots and spaces, and restarts a path at any component that has a drive.
    has_drive = any(part[1:2] == ":" and PureWindowsPath(part).drive for part in parts)
    if name.startswith("/") or has_drive or not all(part.strip(". ") for part in parts):
        return "points outside the archive"
    if len(parts) > MAX_DEPTH:
        return f"is nested over the limit of {MAX_DEPTH} levels"
    if stat.S_ISLNK(member.external_attr >> 16):
        return "is a symbolic link"
    if member.flag_bits & _ENCRYPTED_FLAG:
        return "is encrypted"
    if member.compress_type not in _SUPPORTED_METHODS:
        return "is compressed with a method other than Deflate"
    return None


def _summarize_members(path: Path, members: list[tuple[list[str], zipfile.ZipInfo]]) -> ArchiveSummary:
    """Check the size limits. `zipfile` never yields more bytes than a member declares."""
    total_bytes = sum(member.file_size for _, member in members)
    size_text = f"it expands to {total_bytes / 1e6:,.0f} MB"
    if total_bytes > MAX_TOTAL_BYTES:
        raise FileError(path, f"{size_text}, over the limit of {MAX_TOTAL_BYTES // 10**9} GB")
    if total_bytes > max(MAX_COMPRESSION_RATIO * path.stat().st_size, _MIN_BYTES_FOR_RATIO_LIMIT):
        raise FileError(path, f"{size_text}, over the limit of {MAX_COMPRESSION_RATIO} times its own size")
    if total_bytes > (free_bytes := shutil.disk_usage(path.parent).free):
        raise FileError(path, f"{size_text}, but only {free_bytes / 1e6:,.0f} MB are free on its disk")
    image_count = sum(is_image_file(parts[-1]) for parts, _ in members)
    if not image_count:
        raise FileError(path, "it contains no images; export the dataset again with its images")
    return ArchiveSummary(image_count, total_bytes)
