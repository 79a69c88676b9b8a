"""The dialog that maps a model's class names to the dataset's classes."""

from collections import defaultdict

from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QDialog, QWidget

from app.panels.evaluate.table_view import TableView
from app.state.evaluation import EvaluationController
from app.widgets.controls import create_hbox, create_label, create_push_button, create_vbox
from app.widgets.name_picker import NamePicker
from model.class_names import normalize_class_name
from model.evaluation.reporting.tables import Table

_HELP_TEXT = (
    "Click a class, then pick the model's name for it. Several can be picked; picking one again removes it."
)


class ClassMappingDialog(QDialog):
    """Edits the controller's class mapping. Several model classes may map to one dataset class."""

    def __init__(self, controller: EvaluationController, parent: QWidget) -> None:
        super().__init__(parent)
        self._controller = controller
        self._model_names_by_class_id: dict[int, dict[str, None]] = {}
        self._row_order: list[int] = []
        self.setWindowTitle("Match classes")
        self.table = TableView("Classes and the model's names for them", _HELP_TEXT, sortable=False)
        self.table.row_activated.connect(self._open_name_picker)
        reset_button = create_push_button(
            "Match by name", lambda: controller.set_class_mapping({}), "Reset the class mapping"
        )
        # Otherwise Enter would activate this button.
        reset_button.setAutoDefault(False)
        buttons = create_hbox(
            reset_button,
            None,
            create_push_button("Done", self.close, "Keep these pairs and close", "primary"),
        )
        self.setLayout(
            create_vbox(
                create_label(_HELP_TEXT, "muted", wrap=True), self.table, buttons, margin=12, spacing=10
            )
        )
        self.resize(440, 380)
        controller.changed.connect(self._refresh)

    def show_mapping(self) -> None:
        self._row_order = []
        self.show()
        self._refresh()

    def _refresh(self) -> None:
        result = self._controller.result
        if result is None or not self.isVisible():
            self.hide()
            return
        self._model_names_by_class_id = mapped_names = defaultdict[int, dict[str, None]](dict)
        for evaluation in result.evaluations:
            for name, target in zip(evaluation.predictions.classes, evaluation.class_id_map, strict=True):
                mapped_names[target][name] = None
        classes = result.primary_evaluation.classes
        if len(self._row_order) != len(classes):
            # Unmapped classes come first. The order is then fixed, so that no row moves under the pointer.
            self._row_order = sorted(range(len(classes)), key=lambda class_id: bool(mapped_names[class_id]))
        rows = [
            [name, ", ".join(mapped_names[class_id]) or "Choose…"] for class_id, name in enumerate(classes)
        ]
        self.table.show_table(Table("", ["In the dataset", "In the model"], rows), self._row_order)

    def _open_name_picker(self, class_id: int) -> None:
        result = self._controller.result
        assert result is not None
        target = result.primary_evaluation.classes[class_id]
        mapped_names = self._model_names_by_class_id[class_id]

        def toggle_name(name: str) -> None:
            mapping = {**self._controller.class_mapping, name: None if name in mapped_names else target}
            if name in mapped_names and normalize_class_name(name) != normalize_class_name(target):
                del mapping[name]
            self._controller.set_class_mapping(mapping)

        model_names = {
            name: None for evaluation in result.evaluations for name in evaluation.predictions.classes
        }
        NamePicker(self, "The model's class", list(mapped_names | model_names), toggle_name).show_at(
            QCursor.pos()
        )
