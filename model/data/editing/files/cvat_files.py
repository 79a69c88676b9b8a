"""Plans changes to the <image> elements of CVAT XML files, leaving all other text unchanged."""

from collections import defaultdict

from model.data.codec import ParsedDocument, ParseError
from model.data.editing.files.plan import PlanBuilder
from model.data.layout.naming import get_suffix, infer_directory_split, infer_file_split
from model.data.text.encoding import decode_text
from model.data.text.splice import apply_splices
from model.data.text.xml_edit import decode_xml, find_elements, parse_xml, set_attribute
from model.errors import FileError
from model.images import is_image_file

_DEFAULT_SUBSET = "default"


class CvatFilePlanner:
    """An element's text includes the whitespace before it. `finish` adds the rewrites to the plan."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder
        self._storage = builder.dataset.storage
        self._replacements: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._added_elements: defaultdict[str, list[str]] = defaultdict(list)

    def delete_image(self, image_id: str) -> str:
        """Delete an image's element and return it, or "" if no CVAT file lists the image."""
        if element := self._read_element(image_id):
            self._replacements[self._storage.get_document_key(image_id).file][element] = ""
        return element

    def add_image(self, file: str, element: str) -> None:
        self._added_elements[file].append(element)

    def set_subset(self, image_id: str, new_id: str, split: str | None) -> None:
        """Set an image's "subset", its "name" if it moves to `new_id`, and its file if `split` has one."""
        if element := self._read_element(image_id):
            # Importers look for the image in the directory that has the subset's exact name.
            names = (name for name in new_id.split("/")[:-1] if infer_directory_split(name) == split)
            new_element = set_attribute(element, "subset", next(names, split) if split else _DEFAULT_SUBSET)
            if new_id != image_id:
                name = parse_xml(element).get("name", "")
                # The frames of a video task are named without a suffix.
                path = new_id if is_image_file(name) else new_id.removesuffix(get_suffix(new_id))
                new_name = "/".join(path.split("/")[-name.count("/") - 1 :])
                new_element = set_attribute(new_element, "name", new_name)
            file = self._storage.get_document_key(image_id).file
            split_files = [
                key.file for key in self._storage.class_list_keys if infer_file_split(key.file) == split
            ]
            if split and split_files and file not in split_files:
                self.add_image(split_files[0], new_element)
                new_element = ""
            self._replacements[file][element] = new_element

    def finish(self) -> None:
        for file in {*self._replacements, *self._added_elements}:
            content = self._builder.read_file(file) or b""
            try:
                text, encoding = decode_xml(content)
                spans = find_elements(text, "image")
            except ParseError as error:
                raise FileError(self._storage.root / file, str(error)) from None
            root_end = len(text[: text.rfind("</annotations")].rstrip())
            splices = [(root_end, root_end, "".join(self._added_elements[file]))]
            offset = 0
            for span in spans:
                start = offset + len(text[offset : span.start].rstrip())
                offset = span.end
                if (new_element := self._replacements[file].get(text[start:offset])) is not None:
                    splices.append((start, offset, new_element))
            if len(splices) <= len(self._replacements[file]):
                raise FileError(self._storage.root / file, "another program has changed the file")
            document = ParsedDocument(apply_splices(text, splices), [], [], encoding=encoding)
            self._builder.rewrite_file(file, content, document.to_bytes())

    def _read_element(self, image_id: str) -> str:
        if self._storage.format != "cvat":
            return ""
        return decode_text(self._storage.read_document(self._storage.get_document_key(image_id)) or b"")
