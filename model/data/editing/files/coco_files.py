"""Plans the transfer of images between the COCO files of a dataset."""

from model.data.codec import ParseError
from model.data.editing.files.coco_items import CocoImage, CocoItemEditor
from model.data.editing.files.plan import PlanBuilder
from model.data.text.encoding import decode_text
from model.data.text.json_edit import parse_json
from model.errors import FileError


class CocoFilePlanner:
    """Opens each file on first use. `finish` adds the rewrites to the plan."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder
        self._contents: dict[str, bytes | None] = {}
        self._editors: dict[str, CocoItemEditor] = {}

    def get_editor(self, file: str, template_file: str | None = None) -> CocoItemEditor:
        """Return the editor of `file`. A new file gets the categories and other fields of `template_file`."""
        if file not in self._editors:
            content = self._contents[file] = self._builder.read_file(file)
            if content is None and template_file:
                content = self.get_editor(template_file).to_bytes(keep_images=False)
            try:
                self._editors[file] = CocoItemEditor(content or b"{}")
            except ParseError as error:
                raise FileError(self._builder.dataset.root / file, str(error)) from None
        return self._editors[file]

    def delete_image(self, image_id: str) -> CocoImage | None:
        """Delete an image from its file and return its items, or None if no COCO file lists it."""
        storage = self._builder.dataset.storage
        if storage.format != "coco":
            return None
        key = storage.get_document_key(image_id)
        if (document := storage.read_document(key)) is None:
            return None
        entry = parse_json(decode_text(document.partition(b"\0")[0]))
        try:
            return self.get_editor(key.file).delete_image(entry.get("id"))
        except ParseError as error:
            raise FileError(storage.root / key.file, str(error)) from None

    def finish(self) -> None:
        for file, editor in self._editors.items():
            self._builder.plan.coco_changes[file] = editor.get_changes()
            self._builder.rewrite_file(file, self._contents[file], editor.to_bytes())
