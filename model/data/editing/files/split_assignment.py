"""Plans the assignment of images to splits in the dataset's own convention."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count
from typing import cast

from model.data.editing.files.coco_files import CocoFilePlanner
from model.data.editing.files.cvat_files import CvatFilePlanner
from model.data.editing.files.image_lists import ImageListPlanner
from model.data.editing.files.plan import PlanBuilder
from model.data.editing.files.split_config import PathsBySplit, SplitConfigPlanner
from model.data.editing.files.split_directories import (
    PROBE_NAME,
    UNSPLIT,
    SplitDirectories,
    find_split_component,
    get_split_root,
    replace_component,
    replace_split_word,
)
from model.data.editing.files.stored_paths import PathSpelling, format_stored_path
from model.data.formats.coco.codec import CocoCodec
from model.data.layout.naming import (
    SPLITS,
    get_directory,
    get_file_name,
    get_stem,
    get_suffix,
    infer_file_split,
    is_trainval_file,
)
from model.data.storage.backups import get_backup_files
from model.data.storage.image_marks import EMPTIED_MARK, FORMER_SPLIT_MARK, build_moved_marks
from model.data.text.json_edit import parse_json, set_member
from model.data.types import DocumentKey
from model.errors import BoxwrightError, ProgressCallback
from model.images import IMAGE_SUFFIXES


class SplitPlanner:
    """A split is a directory, an image list or a COCO file. One planner builds one plan."""

    def __init__(self, builder: PlanBuilder) -> None:
        dataset = builder.dataset
        self._builder = builder
        self._dataset = dataset
        self._storage = dataset.storage
        self._lists = ImageListPlanner(builder)
        self._coco = CocoFilePlanner(builder)
        self._cvat = CvatFilePlanner(builder)
        self._config = SplitConfigPlanner(builder)
        self._directories = SplitDirectories(dataset, self._config.get_configured_paths())
        self._list_files = dict(dataset.split_resolver.list_files)
        self._old_splits = {item: dataset.get_split(item) for item in dataset.split_resolver.image_ids}
        self._used_directories = {(get_directory(item), split) for item, split in self._old_splits.items()}
        self._uses_lists = bool(self._list_files) or (dataset.format == "voc" and not dataset.splits)
        self._find_directory = cache(self._choose_directory)

    def moves_image(self, image_id: str, split: str | None) -> bool:
        """Return whether assigning the image to `split` moves its file."""
        return self._find_directory(get_directory(image_id), split) != get_directory(image_id)

    def plan_splits(self, splits: Mapping[str, str | None], progress: ProgressCallback) -> dict[str, str]:
        """Add the operations that give each image its split. Return the new id of each image."""
        new_ids = {}
        for position, (image_id, split) in enumerate(splits.items()):
            progress(position, len(splits))
            new_id = new_ids[image_id] = self._move_image(
                image_id, self._find_directory(get_directory(image_id), split)
            )
            self._builder.plan.image_pairs.append((image_id, new_id))
            self._cvat.set_subset(image_id, new_id, split)
            if self._storage.format == "coco":
                self._transfer_coco_image(image_id, new_id, split)
        moved_ids = {old_id: new_id for old_id, new_id in new_ids.items() if old_id != new_id}
        marks = self._dataset.working_copy.marks
        self._builder.set_marks(build_moved_marks(marks, moved_ids))
        self._builder.set_marks(
            {
                (kind, new_ids[item]): None
                for item in splits
                for kind in (FORMER_SPLIT_MARK, EMPTIED_MARK)
                if (kind, item) in marks
            }
        )
        old_paths = self._get_split_paths(self._old_splits.items())
        new_splits = self._old_splits | dict(splits)
        self._update_lists(splits, new_splits, new_ids)
        new_paths = self._get_split_paths(
            (new_ids.get(item, item), split) for item, split in new_splits.items()
        )
        self._config.set_paths(old_paths, new_paths, set(filter(None, splits.values())))
        return new_ids

    def move_to_directory(self, image_id: str, directory: str) -> str:
        """Add the operations that move an image, and change no list or config file. Return its new id."""
        new_id = self._move_image(image_id, directory)
        self._builder.plan.image_pairs.append((image_id, new_id))
        self._builder.set_marks(build_moved_marks(self._dataset.working_copy.marks, {image_id: new_id}))
        return new_id

    def unlist_image(self, image_id: str) -> str:
        """Delete an image from the lists and its label file. Return its COCO entry or CVAT element, or ""."""
        self._builder.plan.image_pairs.append((image_id, image_id))
        self._lists.delete_image(image_id)
        coco_image = self._coco.delete_image(image_id)
        return coco_image.entry if coco_image else self._cvat.delete_image(image_id)

    def finish(self) -> None:
        self._lists.finish()
        self._coco.finish()
        self._cvat.finish()

    def _is_listed_split(self, split: str | None) -> bool:
        """Return whether image lists, and not directories, define `split`."""
        if split is None or split in self._dataset.split_resolver.list_files.values():
            return self._uses_lists
        return self._uses_lists and split not in self._dataset.splits

    def _choose_directory(self, directory: str, split: str | None) -> str:
        if self._storage.is_multi_image or self._is_listed_split(split):
            is_directory_read = self._dataset.get_split(directory + PROBE_NAME) is not None
            if split is None:
                needs_move = is_directory_read
            elif (directory, split) in self._used_directories:
                needs_move = False
            else:
                has_own_directory = self._directories.has_directory(split) and self._storage.is_multi_image
                is_named = find_split_component(directory) is not None
                needs_move = is_directory_read or is_named or has_own_directory
            if not needs_move:
                return directory
        return self._directories.find_directory(directory, split)

    def _move_image(self, image_id: str, directory: str) -> str:
        """Plan the moves of an image, its label files and their backups, if any. Return its new id."""
        if directory == get_directory(image_id):
            return image_id
        if error_message := self._storage.get_edit_error(image_id):
            raise BoxwrightError(error_message)
        builder = self._builder
        stem = get_stem(image_id)
        label_files = builder.find_label_files(image_id)
        label_directories = [self._find_label_directory(file, image_id, directory) for file in label_files]
        for number in count(1):
            new_stem = stem if number == 1 else f"{stem}-{number}"
            destinations = {
                file: label_directory + new_stem + get_file_name(file)[len(stem) :]
                for file, label_directory in zip(label_files, label_directories, strict=True)
            }
            destinations = {file: new_file for file, new_file in destinations.items() if file != new_file}
            # An image with the same stem would share its label file with this one.
            siblings = [directory + new_stem + suffix for suffix in (get_suffix(image_id), *IMAGE_SUFFIXES)]
            if not self._storage.is_multi_image and not label_files:
                siblings.append(self._storage.get_document_key(siblings[0]).file)
            if not any(map(builder.has_file, (*siblings, *destinations.values()))):
                break
        new_id = siblings[0]
        builder.move_file(image_id, new_id)
        for file, new_file in destinations.items():
            self._move_label_file(file, new_file, get_file_name(image_id), get_file_name(new_id))
        return new_id

    def _move_label_file(self, file: str, new_file: str, image_name: str, new_image_name: str) -> None:
        builder = self._builder
        builder.move_file(file, new_file)
        if image_name != new_image_name and (content := builder.read_file(file)):
            # LabelMe and VOC files name their image.
            new_content = content
            for template in ('"{}"', '/{}"', '\\{}"', ">{}<"):
                old_text, new_text = (
                    template.format(name).encode(errors="surrogateescape")
                    for name in (image_name, new_image_name)
                )
                new_content = new_content.replace(old_text, new_text)
            builder.rewrite_file(new_file, content, new_content)
        new_backups = get_backup_files(new_file)
        for backup, new_backup in zip(get_backup_files(file), new_backups, strict=True):
            if builder.has_file(backup) and not any(map(builder.has_file, new_backups)):
                builder.move_file(backup, new_backup)

    def _find_label_directory(self, label_file: str, image_id: str, new_directory: str) -> str:
        """Return the directory for `label_file` when its image moves to `new_directory`."""
        old_directory = get_directory(image_id)
        label_directory = get_directory(label_file)
        if label_directory == old_directory and not self._has_images(new_directory):
            return new_directory
        if not self._has_images(new_directory):
            index = find_split_component(new_directory)
            label_index = find_split_component(label_directory)
            if index is not None and find_split_component(old_directory) is None:
                if new_directory == f"{new_directory.split('/')[0]}/{old_directory}":
                    return new_directory.removesuffix(old_directory) + label_directory
            elif label_index is None:
                return label_directory
            elif index is not None:
                name = new_directory.split("/")[index]
                if label_directory.split("/")[label_index] not in old_directory.split("/"):
                    name = replace_split_word(
                        label_directory.split("/")[label_index], infer_file_split(new_directory + PROBE_NAME)
                    )
                return replace_component(label_directory, label_index, name)
        return get_directory(self._storage.get_document_key(new_directory + PROBE_NAME).file)

    def _has_images(self, directory: str) -> bool:
        return any((directory, split) in self._used_directories for split in (*SPLITS, None))

    def _transfer_coco_image(self, image_id: str, new_id: str, split: str | None) -> None:
        file = self._storage.get_document_key(image_id).file
        new_file = self._find_coco_file(file, new_id, split)
        # An image without an entry gets none, because trainers would take it for a background image.
        if (file, image_id) == (new_file, new_id) or not (image := self._coco.delete_image(image_id)):
            return
        editor = self._coco.get_editor(new_file, template_file=file)
        file_name = str(parse_json(image.entry).get("file_name") or get_file_name(image_id))
        if editor.has_images:
            codec = cast(CocoCodec, self._storage.get_codec(DocumentKey(new_file, new_id)))
            spelling = PathSpelling("", codec.image_directory)
        else:
            kept_count = file_name.count("/") + 1 if image_id.endswith(file_name) else 1
            spelling = PathSpelling("", "".join(f"{name}/" for name in new_id.split("/")[:-kept_count]))
        if (new_name := format_stored_path(new_id, [spelling])) != file_name:
            image = image._replace(entry=set_member(image.entry, "file_name", new_name))
        editor.add_image(image)

    def _find_coco_file(self, file: str, new_id: str, split: str | None) -> str:
        """Return the COCO file of `split` for an image from `file`. It may not exist yet."""
        if infer_file_split(file) == split:
            return file
        directory = get_directory(file)
        new_file = directory + replace_split_word(get_file_name(file), split)
        if (index := find_split_component(directory)) is not None:
            image_index = find_split_component(get_directory(new_id))
            name = replace_split_word(directory.split("/")[index], split)
            new_file = replace_component(
                new_file, index, name if image_index is None else new_id.split("/")[image_index]
            )
        if new_file == file:
            # CVAT takes the text after "instances_" for the name of the split.
            new_file = (
                f"{directory}{get_stem(file).removesuffix('_default')}_{split or UNSPLIT}{get_suffix(file)}"
            )
        files = [key.file for key in self._storage.class_list_keys if infer_file_split(key.file) == split]
        if not files and self._dataset.root.joinpath(new_file).exists():
            raise BoxwrightError(
                f"{new_file} exists but is not open; open {self._dataset.root} to set splits"
            )
        return new_file if new_file in files or not files else files[0]

    def _update_lists(
        self,
        splits: Mapping[str, str | None],
        new_splits: Mapping[str, str | None],
        new_ids: Mapping[str, str],
    ) -> None:
        trainval_files = list(filter(is_trainval_file, self._list_files))
        listed_splits = set(filter(self._is_listed_split, filter(None, splits.values())))
        if trainval_files and "val" in listed_splits:
            # The images that remain for training need a list that excludes the validation images.
            listed_splits.add("train")
        old_files = set(self._list_files)
        files = {split: self._get_or_create_list(split) for split in sorted(listed_splits)}
        for image_id, split in new_splits.items():
            if image_id in splits:
                self._lists.delete_image(image_id)
                if split is None and (default_list := self._lists.default_list):
                    self._lists.add_entry(default_list, self._lists.format_entry(image_id, new_ids[image_id]))
            if split in files and (image_id in splits or files[split] not in old_files):
                entry = self._lists.format_entry(image_id, new_ids.get(image_id, image_id))
                self._lists.add_entry(files[split], entry)
                for file in trainval_files if image_id in splits and split != "test" else ():
                    self._lists.add_entry(file, entry)

    def _get_or_create_list(self, split: str) -> str:
        for file, listed_split in self._list_files.items():
            if listed_split == split and not is_trainval_file(file):
                return file
        other_file = next(iter(self._list_files), None)
        directory = get_directory(other_file) if other_file else self._lists.get_voc_list_directory()
        file = f"{directory}{split}.txt"
        self._list_files[file] = split
        return file

    def _get_split_paths(self, splits: Iterable[tuple[str, str | None]]) -> PathsBySplit:
        """Return the lists of each split that has any, and otherwise the directories of its images."""
        paths: defaultdict[str, set[str]] = defaultdict(set)
        for file, split in self._list_files.items():
            if not is_trainval_file(file):
                paths[split].add(file)
        listed_splits = set(paths)
        for directory, image_split in {(get_directory(image_id), split) for image_id, split in splits}:
            if image_split and image_split not in listed_splits:
                paths[image_split].add(get_split_root(directory) or ".")
        return {split: sorted(paths[split]) for split in SPLITS if split in paths}
