"""Write an evaluation as a self-contained HTML report, and as separate plot, CSV and results files."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import batched
from pathlib import Path

from PIL import Image

from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, check_cancelled, wrap_os_errors
from model.evaluation.coco.results import write_coco_results
from model.evaluation.error_analysis import ERROR_TYPES, ErrorAnalysis, ErrorExamples
from model.evaluation.evaluation import Evaluation
from model.evaluation.extended_metrics import ExtendedMetrics
from model.evaluation.reporting import plots, tables
from model.evaluation.reporting.crops import crop_around_boxes
from model.evaluation.reporting.plot_rendering import render_plot
from model.files import atomic_write_bytes
from model.images import PREVIEW_LONG_SIDE, read_image

_CLASSES_PER_PLOT = 6
_MAX_PLOTTED_CLASSES = 14 * _CLASSES_PER_PLOT
_MAX_DISAGREEMENT_ROWS = 50
_CROPS_PER_ERROR_TYPE = 8
_CROP_CSS_PIXELS = 120
"""Equal to the figure width in `_CSS`. Crops are rendered at twice this, for high-DPI screens."""
_OPTIONAL_CSV_STEMS = ("coco-summary", "differences", "disagreements")
_HTML_HEAD = """<!DOCTYPE html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">"""
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em } p, figcaption { color: #5d6675 } .plot { max-width: 100%; margin-top: 1.5em }
.half { width: 49% }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; text-align: right; border-bottom: 1px solid #d5d9e0 }
tr > :first-child { text-align: left }
figure { display: inline-block; width: 120px; margin: 0 10px 8px 0; position: relative; vertical-align: top }
figure img { width: 120px; border-radius: 4px } figcaption { font-size: 12px; overflow-wrap: anywhere }
figure i { position: absolute; box-sizing: border-box; border: 2px solid #ffc933; outline: 1px solid #000 }
"""


@dataclass(frozen=True)
class EvaluationReport:
    """The report for one detector, optionally compared with a second."""

    dataset: Dataset
    evaluations: Sequence[Evaluation]
    """The primary evaluation, followed by the one it is compared with, if any."""
    error_analysis: ErrorAnalysis
    """Of the primary evaluation."""
    extended_metrics: ExtendedMetrics

    def write_directory(self, output_directory: Path, progress: ProgressCallback) -> None:
        """Write report.html, each plot as PNG and SVG, each table as CSV, and predictions.json."""
        self.write_html(output_directory / "report.html", progress)
        caption = plots.format_caption(self.evaluations)
        for stem, plot in self._build_plots().items():
            check_cancelled(progress)
            for file_format in ("png", "svg"):
                content = render_plot(plot, file_format, caption)
                atomic_write_bytes(output_directory / f"{stem}.{file_format}", content)
        csv_tables = self._build_csv_tables()
        # An earlier report in this directory may have had tables that this one lacks.
        for stem in _OPTIONAL_CSV_STEMS:
            path = output_directory / f"{stem}.csv"
            with wrap_os_errors(path):
                path.unlink(missing_ok=True)
        for table in csv_tables:
            stem = table.title.lower().replace(" ", "-")
            atomic_write_bytes(output_directory / f"{stem}.csv", table.to_csv())
        write_coco_results(output_directory / "predictions.json", self.dataset, self._primary, progress)

    def write_html(self, path: Path, progress: ProgressCallback) -> None:
        """Write one HTML file that embeds its images and loads no external resource."""
        fragments = []
        for fragment in self._iter_html_fragments():
            check_cancelled(progress)
            fragments.append(fragment)
        atomic_write_bytes(path, "\n".join(fragments).encode(errors="replace"))

    @property
    def _primary(self) -> Evaluation:
        return self.evaluations[0]

    @property
    def _class_colors(self) -> list[str]:
        return plots.get_class_colors(self.dataset, self._primary.classes)

    def _build_plots(self) -> dict[str, plots.LinePlot | plots.ConfusionMatrixPlot]:
        """Return the main plots by file stem."""
        return {
            "precision-recall": plots.build_precision_recall_plot(
                self.evaluations, self.error_analysis, self._class_colors
            ),
            "confidence": plots.build_confidence_plot(self.evaluations, self.error_analysis),
            "confusions": plots.build_confusion_matrix_plot(self._primary, self.error_analysis),
        }

    def _build_csv_tables(self) -> list[tables.Table]:
        csv_tables = [
            tables.build_class_table(self._primary, self.error_analysis),
            tables.build_confusion_table(self._primary, self.error_analysis),
        ]
        if coco_summary := self.extended_metrics.coco_summary:
            csv_tables.append(tables.build_coco_summary_table(coco_summary))
        if len(self.evaluations) > 1:
            csv_tables += self._build_comparison_tables()
        return csv_tables

    def _build_comparison_tables(self) -> tuple[tables.Table, tables.Table]:
        first, second = self.evaluations
        differences = tables.build_difference_table(first, second, self.error_analysis.rule_index)
        return differences, tables.build_disagreement_table(first, second)

    def _iter_html_fragments(self) -> Iterator[str]:
        analysis = self.error_analysis
        title = f"{self._primary.name} on {self.dataset.root.name}"
        yield _HTML_HEAD
        yield f"{_render_element('title', title)}<style>{_CSS}</style>{_render_element('h1', title)}"
        yield from (_render_element("p", evaluation.description) for evaluation in self.evaluations)
        yield from (_render_element("p", warning) for warning in self._primary.warnings)
        yield _render_table(tables.build_score_table(self.evaluations, self.extended_metrics))
        yield _render_element(
            "p",
            "Scores are percentages. Marked points, precision, recall and errors are at "
            f"confidence {analysis.score_threshold:.2f} and {plots.format_rule_title(analysis.rule_index)}.",
        )
        yield from map(_render_plot_image, self._build_plots().values())
        if len(self.evaluations) > 1:
            yield from self._iter_comparison_fragments()
        yield from self._iter_class_fragments()
        if coco_summary := self.extended_metrics.coco_summary:
            yield _render_table(tables.build_coco_summary_table(coco_summary))
        for error_type in ERROR_TYPES:
            if error_count := analysis.counts[:, error_type].sum():
                yield _render_element("h2", f"{error_type.title}: {error_count:,}")
                examples = analysis.get_examples_by_type(error_type)
                crop_count = min(len(examples), _CROPS_PER_ERROR_TYPE)
                yield "".join(self._render_example(examples, index) for index in range(crop_count))

    def _iter_comparison_fragments(self) -> Iterator[str]:
        differences, disagreements = self._build_comparison_tables()
        yield _render_table(replace(differences, rows=[row for row in differences.rows if row[1]]))
        yield _render_table(replace(disagreements, rows=disagreements.rows[:_MAX_DISAGREEMENT_ROWS]))
        image_count = len(disagreements.rows)
        yield _render_element(
            "p", f"They disagree on {image_count:,} images, each at its own best threshold."
        )

    def _iter_class_fragments(self) -> Iterator[str]:
        class_table = tables.build_class_table(self._primary, self.error_analysis)
        yield _render_table(replace(class_table, rows=[row for row in class_table.rows if any(row[1:])]))
        plotted_ids = plots.get_classes_by_frequency(self._primary)[:_MAX_PLOTTED_CLASSES]
        for class_ids in batched(plotted_ids, _CLASSES_PER_PLOT, strict=False):
            plot = plots.build_class_curves_plot(
                self._primary, class_ids, self._class_colors, self.error_analysis.rule_index
            )
            yield _render_plot_image(plot)

    def _render_example(self, examples: ErrorExamples, index: int) -> str:
        """Return a <figure> with a crop around one box, or with the read error."""
        image_id = self._primary.subset.image_ids[examples.batch.image_indices[index]]
        try:
            image = read_image(self.dataset.get_image_path(image_id), PREVIEW_LONG_SIDE)
        except FileError as error:
            return f"<figure>{_render_element('figcaption', f'{image_id}: {error.cause}')}</figure>"
        pixels, xyxy = crop_around_boxes(image, examples.batch.boxes.xyxy[index], 2 * _CROP_CSS_PIXELS)
        jpeg = io.BytesIO()
        Image.fromarray(pixels).save(jpeg, "JPEG")
        left, top, right, bottom = xyxy[0] * _CROP_CSS_PIXELS
        style = f"left:{left:.0f}px;top:{top:.0f}px;width:{right - left:.0f}px;height:{bottom - top:.0f}px"
        crop = f'<img alt="" src="{_encode_data_url("image/jpeg", jpeg.getvalue())}"><i style="{style}"></i>'
        box_caption = _render_element("b", examples.format_caption(index, self._primary.classes))
        return f"<figure>{crop}<figcaption>{box_caption}<br>{escape(image_id)}</figcaption></figure>"


def _render_element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _render_plot_image(plot: plots.LinePlot | plots.ConfusionMatrixPlot) -> str:
    css_classes = "plot half" if isinstance(plot, plots.LinePlot) else "plot"
    data_url = _encode_data_url("image/svg+xml", render_plot(plot, "svg"))
    return f'<img class="{css_classes}" alt="{escape(plot.title)}" src="{data_url}">'


def _render_table(table: tables.Table) -> str:
    rows = [_render_row("th", table.header), *(_render_row("td", row) for row in table.rows)]
    return f'{_render_element("h2", table.title)}<div class="table"><table>{"".join(rows)}</table></div>'


def _render_row(cell_tag: str, cells: Sequence[tables.Cell]) -> str:
    return f"<tr>{''.join(_render_element(cell_tag, tables.format_cell(cell)) for cell in cells)}</tr>"
