"""`boxwright audit`: list a dataset's likely label errors, by descending probability."""

import argparse

from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.dataset_options import add_dataset_argument, load_ground_truth
from app.cli.model_options import add_model_options, build_detector_config
from app.cli.prediction_options import add_prediction_options, check_prediction_options, load_predictions
from app.text_format import format_count
from model.evaluation.stored_detector import StoredDetector
from model.review.audit import audit_dataset
from model.review.label_issues import LabelIssue, NamedBox, format_probability

_MAX_TABLE_ROWS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    parser.add_argument("--all", action="store_true", help="include issues with a probability under 50%%")
    parser.add_argument(
        "--cross-validate",
        action="store_true",
        help="check each image with a model trained on the others; automatic for unknown classes",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help=f"print the issues as JSON; the table shows at most {_MAX_TABLE_ROWS}",
    )
    add_prediction_options(parser)
    add_model_options(parser, with_calibration=True)


def run_command(arguments: argparse.Namespace) -> None:
    check_prediction_options(arguments)
    dataset = load_ground_truth(arguments)
    if problems := dataset.get_problems():
        problem_count = format_count(len(problems), "problem")
        print_message(f"`boxwright inspect` lists {problem_count} in the dataset's files.")
    config = build_detector_config(arguments)
    if arguments.predictions:
        predictions = load_predictions(arguments.predictions, arguments, dataset)
        config = StoredDetector(predictions, dataset.root).create_config(arguments.predictions)
        if predictions.unmatched_image_warning:
            print_message(predictions.unmatched_image_warning)
    result = audit_dataset(
        dataset,
        config,
        print_message,
        create_progress_reporter("Auditing"),
        cross_validate=arguments.cross_validate,
    )
    issues = [issue for issue in result.issues if arguments.all or issue.is_likely]
    unlikely_count = len(result.issues) - len(issues)
    if arguments.json:
        findings = list(map(_serialize_issue, issues))
        print_json({"findings": findings, "images": len(result.images), "omitted": unlikely_count})
    elif issues:
        print_table(
            ("image", "issue", "probability", "box", "fix"), map(_format_row, issues[:_MAX_TABLE_ROWS])
        )
    summary = (
        f"{format_count(len(issues), 'label issue')} in {format_count(len(result.images), 'labeled image')}"
        f", checked with {result.predictions.name}"
    )
    if (info := result.predictions.info) and not arguments.predictions:
        summary += f" on {info.runtime_description}"
    is_truncated = not arguments.json and len(issues) > _MAX_TABLE_ROWS
    print_message(f"{summary}; --json lists them all." if is_truncated else f"{summary}.")
    if unlikely_count:
        print_message(f"--all adds {format_count(unlikely_count, 'issue')} with a probability under 50%.")
    if result.warning:
        print_message(result.warning)


def _format_row(issue: LabelIssue) -> tuple[str, ...]:
    issue_type = issue.issue_type.name.replace("_", " ").lower()
    xyxy = ", ".join(f"{value:.0f}" for value in issue.box.xyxy)
    return issue.image, issue_type, format_probability(issue.probability), xyxy, issue.fix_description


def _serialize_issue(issue: LabelIssue) -> dict[str, object]:
    return {
        "image": issue.image,
        "kind": issue.issue_type,
        "score": round(issue.probability, 4),
        **_serialize_box(issue.box),
        "fix": issue.suggestion and _serialize_box(issue.suggestion),
    }


def _serialize_box(box: NamedBox) -> dict[str, object]:
    return {"class": box.name, "xyxy": [round(value, 2) for value in box.xyxy]}
