"""The sample images, which are opened as a writable copy so that they can be labeled."""

from pathlib import Path

from app.settings import get_settings_path
from model.errors import wrap_os_errors
from model.files import atomic_write_bytes
from resources import RESOURCE_DIRECTORY


def get_samples_directory() -> Path:
    """Return the directory of the copy. It can hold labels, so it is not in the cache."""
    return get_settings_path().absolute().parent / "samples"


def copy_samples() -> Path:
    """Copy any missing sample into the samples directory and return it. Existing files are unchanged."""
    directory = get_samples_directory()
    with wrap_os_errors(directory):
        for source_path in (RESOURCE_DIRECTORY / "samples").iterdir():
            target_path = directory / source_path.name
            if not target_path.exists():
                atomic_write_bytes(target_path, source_path.read_bytes())
    return directory
