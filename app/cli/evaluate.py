"""`boxwright evaluate`: evaluate a model, or another detector's predictions, against a dataset."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.dataset_options import add_dataset_argument, load_ground_truth, print_first_problems
from app.cli.model_options import add_model_options, build_detector_config
from app.cli.prediction_options import add_prediction_options, check_prediction_options, load_predictions
from model.class_names import format_name_list, match_class_ids
from model.data.dataset import Dataset
from model.errors import BoxwrightError, ignore_progress
from model.evaluation.error_analysis import ERROR_TYPES, ErrorAnalysis
from model.evaluation.evaluation import Evaluation
from model.evaluation.extended_metrics import ExtendedMetrics
from model.evaluation.matching import NO_MATCH
from model.evaluation.prediction_files.reading import is_prediction_path
from model.evaluation.predictions import ClassMapping, Predictions
from model.evaluation.reporting import tables
from model.evaluation.runner import EvaluationRequest, evaluate
from model.files import check_output_path
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig

# Matplotlib is slow to import.
lazy from model.evaluation.reporting.report import EvaluationReport

# The JSON keys of the class table's columns, after the class name.
_CLASS_KEYS = ("labels", "ap50", "ap50_95", "precision", "recall", "voc_ap", "voc_ap_11pt")
_MAX_TABLE_COLUMNS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    add = parser.add_argument
    add("--split", type=_parse_split, metavar="train|val|test|all", help="default: val, else test, else all")
    add_prediction_options(parser)
    add(
        "--compare",
        metavar="MODEL",
        help="a second model, at its own image size, or predictions, evaluated on the same images",
    )
    add(
        "--map",
        action="append",
        default=[],
        metavar="FROM=TO",
        help="map model class FROM to dataset class TO, or ignore FROM if TO is empty; repeatable",
    )
    add("--coco-summary", action="store_true", help="add the twelve pycocotools metrics, which is slower")
    add("--report", type=Path, metavar="DIR", help="write an HTML report, plots, tables and COCO results")
    add("--force", action="store_true", help="overwrite an existing report")
    add("--json", action="store_true", help="print the metrics as JSON")
    add_model_options(parser, with_calibration=True)


def run_command(arguments: argparse.Namespace) -> None:
    check_prediction_options(arguments)
    if arguments.report:
        check_output_path(arguments.report, arguments.force)
    dataset = load_ground_truth(arguments)
    print_first_problems(dataset)

    request = _build_request(arguments, dataset)
    evaluations = evaluate(dataset, request, print_message, create_progress_reporter("Detecting"))
    _check_classes(evaluations, request.class_mapping)
    primary = evaluations[0]
    error_analysis = ErrorAnalysis(primary.metrics, primary.metrics.best_threshold)
    extended_metrics = ExtendedMetrics.from_bootstrap(evaluations, ignore_progress)
    if arguments.coco_summary or arguments.report:
        extended_metrics = extended_metrics.add_coco_summary(primary, ignore_progress)
    if arguments.report:
        report = EvaluationReport(dataset, evaluations, error_analysis, extended_metrics)
        report.write_directory(arguments.report, ignore_progress)
        print_message(f"Wrote {arguments.report / 'report.html'}")
    for warning in dict.fromkeys(warning for evaluation in evaluations for warning in evaluation.warnings):
        print_message(warning)
    if arguments.json:
        print_json(_serialize_results(evaluations, extended_metrics))
    else:
        _print_tables(evaluations, error_analysis, extended_metrics)


def _parse_split(text: str) -> str:
    return "val" if text.lower() in ("valid", "validation") else text.lower()


def _parse_class_mapping(pairs: Sequence[str], classes: Sequence[str]) -> ClassMapping:
    """Parse the `--map FROM=TO` values, checking each TO against the dataset's `classes`."""
    mapping = {}
    for pair in pairs:
        source, separator, target = pair.partition("=")
        if not separator:
            raise BoxwrightError(
                f"--map {pair}: expected the model's class, then =, then the dataset's class"
            )
        if target and match_class_ids([target], classes) == [NO_MATCH]:
            raise BoxwrightError(f"--map {pair}: the dataset's classes are {format_name_list(classes)}")
        mapping[source] = target or None
    return mapping


def _build_request(arguments: argparse.Namespace, dataset: Dataset) -> EvaluationRequest:
    class_mapping = _parse_class_mapping(arguments.map, dataset.classes)
    split = arguments.split
    config = build_detector_config(arguments)
    sources: list[DetectorConfig | Predictions] = [config]
    if arguments.predictions:
        sources = [load_predictions(arguments.predictions, arguments, dataset, split)]
    if arguments.compare and arguments.compare not in CATALOG and is_prediction_path(Path(arguments.compare)):
        sources.append(load_predictions(Path(arguments.compare), arguments, dataset, split))
    elif arguments.compare:
        compared_config = config.with_source(arguments.compare)
        if arguments.predictions:
            # A predictions file has no image size, so --size and --tiles apply to the compared model.
            compared_config = replace(
                compared_config, input_size=config.input_size, tile_count=config.tile_count
            )
        sources.append(compared_config)
    return EvaluationRequest(sources, split, class_mapping)


def _check_classes(evaluations: Sequence[Evaluation], class_mapping: ClassMapping) -> None:
    """Raise `BoxwrightError` if a mapped class is unknown or a model shares no class with the dataset."""
    model_classes = [name for evaluation in evaluations for name in evaluation.predictions.classes]
    for name, class_id in zip(
        class_mapping, match_class_ids(list(class_mapping), model_classes), strict=True
    ):
        if class_id == NO_MATCH:
            raise BoxwrightError(f"--map {name}=…: the model's classes are {format_name_list(model_classes)}")
    for evaluation in evaluations:
        if not evaluation.has_common_class:
            raise BoxwrightError(
                f"{evaluation.name} knows none of the dataset's classes "
                f"({format_name_list(evaluation.classes)}). "
                f"Its classes are {format_name_list(evaluation.predictions.classes)}. "
                "Map them with --map FROM=TO, or fine-tune the model."
            )


def _serialize_results(evaluations: Sequence[Evaluation], extended: ExtendedMetrics) -> dict[str, object]:
    primary, *compared = evaluations
    result = _serialize_evaluation(primary) | {"interval": extended.interval and asdict(extended.interval)}
    if extended.coco_summary:
        result["coco_summary"] = extended.coco_summary
    if compared:
        result["compared"] = _serialize_evaluation(compared[0])
        result["difference_interval"] = extended.difference_interval and asdict(extended.difference_interval)
        result["disagreements"] = [
            row[0] for row in tables.build_disagreement_table(primary, compared[0]).rows
        ]
    return result


def _serialize_evaluation(evaluation: Evaluation) -> dict[str, object]:
    metrics = evaluation.metrics
    info = evaluation.predictions.info
    error_analysis = ErrorAnalysis(metrics, metrics.best_threshold)
    rows = tables.build_class_table(evaluation, error_analysis).rows
    precision, recall = metrics.best_precision_and_recall
    return {
        "model": evaluation.name,
        "split": evaluation.subset.split,
        "images": evaluation.image_count,
        "size": info and info.input_size,
        "tiles": info and info.tile_count,
        "precision": info and info.precision,
        "map50": metrics.map50,
        "map50_95": metrics.map50_95,
        "voc_map": metrics.voc_map,
        "voc_map_11pt": metrics.voc_map_11pt,
        "best_threshold": metrics.best_threshold,
        "precision_at_best_threshold": precision,
        "recall_at_best_threshold": recall,
        "max_detections": metrics.max_detections,
        "classes": {name: dict(zip(_CLASS_KEYS, row, strict=False)) for name, *row in rows if row[0]},
        "errors": {
            error_type.json_key: int(error_analysis.counts[:, error_type].sum()) for error_type in ERROR_TYPES
        },
        "left_out": evaluation.subset.excluded_counts,
        "unmatched": {"dataset": evaluation.unpredicted_classes, "model": evaluation.unscored_classes},
    }


def _print_tables(
    evaluations: Sequence[Evaluation], error_analysis: ErrorAnalysis, extended: ExtendedMetrics
) -> None:
    primary, *compared = evaluations
    if compared:
        class_table = tables.build_difference_table(primary, compared[0])
    else:
        class_table = tables.build_class_table(primary, error_analysis)
    rows = [row[:_MAX_TABLE_COLUMNS] for row in class_table.rows if row[1]]
    output_tables = [replace(class_table, header=class_table.header[:_MAX_TABLE_COLUMNS], rows=rows)]
    if extended.coco_summary:
        output_tables.append(tables.build_coco_summary_table(extended.coco_summary))
    output_tables.append(tables.build_score_table(evaluations, extended))
    print_table([primary.description], [[evaluation.description] for evaluation in compared])
    for table in output_tables:
        print()
        print_table(table.header, [list(map(tables.format_cell, row)) for row in table.rows])
