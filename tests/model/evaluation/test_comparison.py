from model.boxes import Boxes
from model.evaluation.comparison import find_disagreements
from model.evaluation.error_analysis import ErrorAnalysis
from model.evaluation.predictions import Predictions


def test_disagreements_are_images_where_only_one_model_has_an_error(create_dataset, run_evaluation):
    root = create_dataset({"same": "cat", "object": "cat", "background": ""})
    box = Boxes.from_arrays([10, 10, 30, 30])
    first, second = run_evaluation(
        root,
        Predictions("first", ("cat",), {"images/same.png": box, "images/object.png": box}),
        Predictions("second", ("cat",), {"images/same.png": box, "images/background.png": box}),
    )
    disagreements = find_disagreements(ErrorAnalysis(first.metrics, 0.5), ErrorAnalysis(second.metrics, 0.5))
    image_ids = [first.subset.image_ids[index] for index in disagreements.image_indices]
    assert image_ids == ["images/background.png", "images/object.png"]
    assert disagreements.first_error_counts.tolist() == [0, 0]
    assert disagreements.second_error_counts.tolist() == [1, 1]
