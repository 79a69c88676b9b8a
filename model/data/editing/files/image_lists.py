"""Plans edits of image lists, such as Darknet's `train.txt` and VOC's `ImageSets/Main/train.txt`."""

import posixpath
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from model.data.codec import ParseError
from model.data.editing.files.plan import PlanBuilder
from model.data.editing.files.stored_paths import PathSpelling, format_stored_path
from model.data.layout.naming import get_directory, get_suffix
from model.data.text.encoding import decode_text, encode_text
from model.data.text.splice import detect_newline
from model.errors import FileError
from model.images import is_image_file

_BYTE_ORDER_MARK = "\ufeff"
_VOC_IMAGE_DIRECTORY = "JPEGImages/"


class ImageListPlanner:
    """Deletes and appends lines, and leaves the others unchanged. `finish` adds the rewrites to the plan."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder
        self._resolver = builder.dataset.split_resolver
        self._contents: dict[str, bytes | None] = {}
        self._lines: dict[str, list[str]] = {}
        self._locations: defaultdict[str, list[tuple[str, int, str]]] = defaultdict(list)
        """The (list file, line index, entry) of each occurrence, by image id."""
        self._added_entries: defaultdict[str, list[str]] = defaultdict(list)
        self._first_entry: tuple[str, str] | None = None
        for file in self._resolver.list_files:
            self._load_list(file)
        self.default_list: str | None = None
        """CVAT's list of the images that are in no split, if the dataset has one."""
        if builder.dataset.format == "voc":
            file = f"{self.get_voc_list_directory()}default.txt"
            if file not in self._lines and builder.has_file(file):
                self.default_list = file
                self._load_list(file)

    def has_list(self, file: str) -> bool:
        """Return whether `file` is an image list. An emptied one is not recognized on opening."""
        return file in self._lines or self._builder.read_file(file) == b""

    def delete_image(self, image_id: str) -> list[tuple[str, str]]:
        """Delete the lines that refer to an image, and return the (list file, entry) of each."""
        locations = self._locations.get(image_id, [])
        for file, line_index, _ in locations:
            self._lines[file][line_index] = ""
        return [(file, entry) for file, _, entry in locations]

    def add_entry(self, file: str, entry: str) -> None:
        if file not in self._lines:
            self._load_list(file)
        self._added_entries[file].append(entry)

    def format_entry(self, old_id: str, new_id: str) -> str:
        """Return the entry for the image `new_id`, spelled like the one for `old_id` or for other images."""
        examples = [(entry, old_id) for _, _, entry in self._locations.get(old_id, [])[:1]]
        examples += [self._first_entry] if self._first_entry else []
        has_suffix = is_image_file(examples[0][0]) if examples else self._builder.dataset.format != "voc"

        def format_id(image_id: str) -> str:
            return image_id if has_suffix else image_id.removesuffix(get_suffix(image_id))

        spellings = [PathSpelling.from_example(entry, format_id(image_id)) for entry, image_id in examples]
        # Ultralytics resolves an entry against its list's directory only if it starts with "./".
        spellings.append(PathSpelling("./", "") if has_suffix else PathSpelling("", self._image_directory))
        return format_stored_path(format_id(new_id), spellings)

    def get_voc_list_directory(self) -> str:
        """Return the directory for the first lists of a VOC dataset."""
        parent, separator, _ = self._image_directory.rpartition(_VOC_IMAGE_DIRECTORY)
        return f"{parent if separator else ''}ImageSets/Main/"

    def finish(self) -> None:
        for file, lines in self._lines.items():
            content = self._contents[file]
            old_text = decode_text(content or b"")
            text = "".join(lines)
            if entries := self._added_entries[file]:
                newline = detect_newline(old_text)
                if text and not text.endswith(("\r", "\n")):
                    text += newline
                text += "".join(entry + newline for entry in entries)
            if old_text.startswith(_BYTE_ORDER_MARK):
                text = _BYTE_ORDER_MARK + text
            if text != old_text:
                self._builder.rewrite_file(file, content, encode_text(text, content or b""))

    @cached_property
    def _image_directory(self) -> str:
        """The deepest directory that contains every image."""
        common_path = posixpath.commonpath(set(map(get_directory, self._resolver.image_ids)) or [""])
        return f"{common_path}/" if common_path else ""

    def _load_list(self, file: str) -> None:
        content = self._contents[file] = self._builder.read_file(file)
        try:
            lines = decode_text(content or b"").removeprefix(_BYTE_ORDER_MARK).splitlines(keepends=True)
        except ParseError as error:
            raise FileError(self._builder.dataset.root / file, str(error)) from None
        self._lines[file] = lines
        for line_index, line in enumerate(lines):
            if (entry := line.strip(' \t\r\n"')) and not entry.startswith("# "):
                with suppress(ParseError):
                    image_id = self._resolver.resolve_entry(entry, file)
                    self._locations[image_id].append((file, line_index, entry))
                    self._first_entry = self._first_entry or (entry, image_id)
