import copy

from model.boxes import Boxes
from model.evaluation.error_analysis import ErrorAnalysis
from model.evaluation.predictions import Predictions
from model.evaluation.reporting import plots


def test_truncated_confusion_matrix_shows_confused_classes_and_aggregates_others(
    create_dataset, run_evaluation
):
    classes = tuple("abcd")
    root = create_dataset({name: name for name in classes}, classes)
    boxes = {
        f"images/{name}.png": Boxes.from_arrays([10, 10, 30, 30], class_id)
        for name, class_id in zip(classes, (1, 1, 2, 3), strict=True)
    }
    (evaluation,) = run_evaluation(root, Predictions("model", classes, boxes))
    analysis = ErrorAnalysis(evaluation.metrics, 0.5)
    plot = plots.build_confusion_matrix_plot(evaluation, analysis, max_classes=3)
    assert plot.names == ["a", "b", "background", "other classes"]
    assert plot.counts.tolist() == [[0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 2]]
    assert plots.build_confusion_matrix_plot(evaluation, analysis, max_classes=1).counts.sum(axis=1)[0] == 1


def test_copied_confidence_plot_formats_every_line_and_names_the_compared_model(
    create_dataset, run_evaluation
):
    first = Predictions("first", ("cat",), {"images/a.png": Boxes.from_arrays([10, 10, 30, 30])})
    evaluations = run_evaluation(create_dataset({"a": "cat"}), first, Predictions("second", ("cat",), {}))
    plot = copy.deepcopy(plots.build_confidence_plot(evaluations, ErrorAnalysis(evaluations[0].metrics, 0.5)))
    expected = "At 0.50 · F1 100.0 · F1 of second 0.0 · Precision 100.0 · Recall 100.0"
    assert plot.format_point(plot.lines[0], plot.operating_point_index) == expected
