"""The Export menu. Files are written in the background, from the result at the time the menu opened."""

import mimetypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from app.panels.evaluate.result_filter import ResultFilter
from app.state.evaluation import EvaluationController, EvaluationResult
from app.state.workspace import Workspace
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback
from model.evaluation.coco.results import write_coco_results
from model.evaluation.coco.summary import compute_coco_summary
from model.evaluation.extended_metrics import ExtendedMetrics
from model.evaluation.reporting import plots, tables
from model.files import atomic_write_bytes

# Matplotlib is slow to import, so it loads on the export job's thread.
lazy from model.evaluation.reporting.plot_rendering import render_plot
lazy from model.evaluation.reporting.report import EvaluationReport

type FileWriter = Callable[[Path, ProgressCallback], None]

_IMAGE_FILTERS = {"png": "PNG image (*.png)", "svg": "SVG image (*.svg)"}
_CSV_FILTERS = {"csv": "CSV table (*.csv)"}


class ExportMenu(QMenu):
    """Exports the report, plots, tables and predictions of the current evaluation."""

    def __init__(
        self,
        workspace: Workspace,
        controller: EvaluationController,
        result_filter: ResultFilter,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._controller = controller
        self._filter = result_filter
        self._panel = parent
        self._last_directory = Path.home()
        self.aboutToShow.connect(self._populate_actions)

    def _populate_actions(self) -> None:
        result = self._controller.result
        dataset = self._workspace.session.dataset
        class_id = self._filter.class_id
        self.clear()
        if result is None or dataset is None:
            return
        primary = result.primary_evaluation
        analysis = result.error_analysis
        extended_metrics = self._controller.extended_metrics

        def write_summary(path: Path, progress: ProgressCallback) -> None:
            summary = (extended_metrics and extended_metrics.coco_summary) or compute_coco_summary(
                primary.metrics, progress
            )
            atomic_write_bytes(path, tables.build_coco_summary_table(summary).to_csv())

        def write_report(path: Path, progress: ProgressCallback) -> None:

            metrics = extended_metrics or ExtendedMetrics.from_bootstrap(result.evaluations, progress)
            if not metrics.coco_summary:
                metrics = metrics.add_coco_summary(primary, progress)
            EvaluationReport(dataset, result.evaluations, analysis, metrics).write_html(path, progress)

        self._add_export_action("Report", {"html": "Web page (*.html)"}, write_report)
        self.addSeparator()
        plot_builders: dict[str, Callable[[], plots.LinePlot | plots.ConfusionMatrixPlot]] = {
            "Precision-recall plot": partial(
                plots.build_precision_recall_plot, result.evaluations, analysis, result.class_colors, class_id
            ),
            "Confidence plot": partial(plots.build_confidence_plot, result.evaluations, analysis, class_id),
            "Confusion plot": partial(plots.build_confusion_matrix_plot, primary, analysis, class_id),
        }
        for name, build_plot in plot_builders.items():
            self._add_export_action(
                name,
                _IMAGE_FILTERS,
                partial(_write_plot, build_plot, plots.format_caption(result.evaluations)),
            )
        self.addSeparator()
        for name, build_table in _get_table_builders(result).items():
            self._add_export_action(name, _CSV_FILTERS, partial(_write_table, build_table))
        self._add_export_action("COCO summary", _CSV_FILTERS, write_summary)
        self.addSeparator()
        self._add_export_action(
            "Predictions",
            {"json": "COCO results (*.json)"},
            lambda path, progress: write_coco_results(path, dataset, primary, progress),
        )

    def _add_export_action(self, name: str, name_filters: dict[str, str], write: FileWriter) -> None:
        formats = " or ".join(map(str.upper, name_filters)).replace("JSON", "COCO results")
        self.addAction(f"{name} as {formats}…", partial(self._export_file, name, name_filters, write))

    def _export_file(self, name: str, name_filters: dict[str, str], write: FileWriter) -> None:
        default_path = self._last_directory / f"{name.lower().replace(' ', '-')}.{next(iter(name_filters))}"
        file_name, selected_filter = QFileDialog.getSaveFileName(
            self._panel, "Export", str(default_path), ";;".join(name_filters.values())
        )
        if not file_name:
            return
        path = Path(file_name)
        self._last_directory = path.parent
        notifications = self._workspace.notifications
        try:
            path = _complete_suffix(path, name_filters, selected_filter)
            _check_not_dataset_file(path, self._workspace.session.dataset)
        except FileError as error:
            notifications.show_error(error)
            return
        self._workspace.jobs.start_job(
            "Exporting", partial(write, path), lambda _: notifications.show_info(f"Saved {path}")
        )


def _complete_suffix(path: Path, name_filters: dict[str, str], selected_filter: str) -> Path:
    """Append the suffix of `selected_filter`, unless `path` already has one of `name_filters`' keys."""
    if path.suffix[1:].lower() in name_filters:
        return path
    if mimetypes.guess_type(path.name)[0]:
        suffixes = " or ".join(f".{suffix}" for suffix in name_filters)
        raise FileError(path, f"this is saved only as {suffixes}; change the file extension")
    default_suffix = next(iter(name_filters))
    suffix = next((key for key, text in name_filters.items() if text == selected_filter), default_suffix)
    path = Path(f"{path}.{suffix}")
    # The file dialog confirmed overwriting only for the name as typed.
    if path.exists():
        raise FileError(path, "this already exists; type its full name to replace it")
    return path


def _check_not_dataset_file(path: Path, dataset: Dataset | None) -> None:
    """Raise `FileError` if writing `path` could overwrite one of the dataset's images or label files."""
    if (
        dataset
        and path.suffix.lower() in (".json", ".png")
        and path.exists()
        and path.resolve().is_relative_to(dataset.root.resolve())
    ):
        raise FileError(path, "this may belong to the dataset, so it is not overwritten")


def _get_table_builders(result: EvaluationResult) -> dict[str, Callable[[], tables.Table]]:
    primary = result.primary_evaluation
    analysis = result.error_analysis
    builders: dict[str, Callable[[], tables.Table]] = {
        "Classes": partial(tables.build_class_table, primary, analysis),
        "Confusions": partial(tables.build_confusion_table, primary, analysis),
    }
    if len(result.evaluations) > 1:
        builders["Differences"] = partial(
            tables.build_difference_table, primary, result.evaluations[1], analysis.rule_index
        )
        builders["Disagreements"] = partial(tables.build_disagreement_table, primary, result.evaluations[1])
    return builders


def _write_plot(
    build_plot: Callable[[], plots.LinePlot | plots.ConfusionMatrixPlot],
    caption: str,
    path: Path,
    _: ProgressCallback,
) -> None:

    atomic_write_bytes(path, render_plot(build_plot(), path.suffix[1:].lower(), caption))


def _write_table(build_table: Callable[[], tables.Table], path: Path, _: ProgressCallback) -> None:
    atomic_write_bytes(path, build_table().to_csv())
