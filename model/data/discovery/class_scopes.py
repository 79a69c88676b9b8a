"""Find the directory that each class list applies to, in a dataset made of separately labeled parts."""

from collections.abc import Sequence
from pathlib import Path

from model.data.config.config_file import has_config_suffix
from model.data.discovery.scanning import has_label_directory, has_sidecar
from model.data.layout.naming import (
    get_directory,
    get_file_name,
    get_matching_key,
    is_image_directory_name,
    is_label_directory_name,
)


def group_by_scope(root: Path, image_ids: Sequence[str], class_files: list[str]) -> dict[str, list[str]]:
    """Group class lists and config files by scope: the directory whose label files they apply to."""
    if len(set(map(get_directory, class_files))) < 2:
        return {"": class_files}
    image_directories = set(map(get_directory, image_ids))
    image_keys = set(map(get_matching_key, image_directories))
    image_ancestors = {ancestor for path in image_directories for ancestor in _list_ancestors(path)}

    def is_scope(directory: str) -> bool:
        name = get_file_name(directory[:-1])
        if directory in image_ancestors:
            # The labels of `images/` are in its sibling, if it has one.
            return not (is_image_directory_name(name) and has_label_directory((root / directory).parent))
        # labelImg writes a class list into each output directory, such as `labels/train/`.
        return not is_label_directory_name(name) and get_matching_key(directory) in image_keys

    scopes = {file: next(filter(is_scope, _list_ancestors(get_directory(file))), "") for file in class_files}
    config_scopes = {scope for file, scope in scopes.items() if has_config_suffix(file)}
    groups: dict[str, list[str]] = {}
    for file, scope in scopes.items():
        # Trainers ignore a class list below a config file, unless it was edited as a dataset of its own.
        if not has_sidecar(root / scope):
            scope = next((path for path in (*_list_ancestors(scope), "") if path in config_scopes), scope)
        groups.setdefault(scope, []).append(file)
    return groups


def _list_ancestors(directory: str) -> list[str]:
    """Return `directory` and its ancestors below the root, innermost first."""
    return [directory[: index + 1] for index in reversed(range(len(directory))) if directory[index] == "/"]
