import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError
from model.evaluation.runner import EvaluationRequest, evaluate
from model.files import compute_file_sha256


def test_evaluate_excludes_unlabeled_and_corrupt_images_and_scores_background(
    create_dataset, create_detector
):
    root = create_dataset(
        {"val/a": "", "val/b": None, "val/c": "cat", "val/corrupt": "cat", "train/d": "cat"}
    )
    corrupt_path = root / "images/val/corrupt.png"
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:60])
    errors = []
    (evaluation,) = evaluate(open_dataset(root), EvaluationRequest([create_detector()]), errors.append)
    assert evaluation.subset.image_ids == ("images/val/a.png", "images/val/c.png")
    assert evaluation.metrics.map50 == 0.5
    assert evaluation.description == "squares · val split · 2 images · 64 px · CPU fp32"
    assert evaluation.warnings == ["Images left out: 1 unlabeled, 1 unreadable."]
    assert [error.path for error in errors] == [corrupt_path]


def test_default_split_is_the_first_with_eligible_images(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"train/a": "cat", "val/b": None, "test/c": "cat"})
    assert run_evaluation(root, create_detector())[0].subset.split == "test"
    with pytest.raises(BoxwrightError, match="nothing to score in the val split: 1 unlabeled"):
        run_evaluation(root, create_detector(), split="val")


def test_training_images_of_either_model_are_excluded(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"train/a": "cat", "train/b": "cat", "train/c": "cat"})
    first, second = (
        create_detector(training_image_digests=[compute_file_sha256(root / f"images/train/{stem}.png")])
        for stem in "ab"
    )
    evaluations = run_evaluation(root, first, second)
    assert [evaluation.subset.image_ids for evaluation in evaluations] == [("images/train/c.png",)] * 2
    (train_evaluation,) = run_evaluation(root, first, split="train")
    assert train_evaluation.image_count == 3
    assert "trained on are included" in train_evaluation.warnings[0]


def test_train_split_of_an_unsplit_dataset_is_the_training_images(
    create_dataset, create_detector, run_evaluation
):
    root = create_dataset({"a": "cat", "b": "cat"})
    detector = create_detector(training_image_digests=[compute_file_sha256(root / "images/a.png")])
    assert run_evaluation(root, detector)[0].subset.image_ids == ("images/b.png",)
    (train_evaluation,) = run_evaluation(root, detector, split="train")
    assert train_evaluation.subset.image_ids == ("images/a.png",)
    assert "trained on are included" in train_evaluation.validity_warning


def test_model_trained_on_another_dataset_gets_no_warning(create_dataset, create_detector, run_evaluation):
    detector = create_detector(training_image_digests=["0" * 64])
    (evaluation,) = run_evaluation(create_dataset({"train/a": "cat"}), detector, split="train")
    assert evaluation.validity_warning == ""


def test_labels_identical_to_the_predictions_cause_a_warning(create_dataset, create_detector, run_evaluation):
    root = create_dataset({f"val/{index}": "cat" for index in range(6)})
    (evaluation,) = run_evaluation(root, create_detector())
    assert evaluation.validity_warning.startswith("100% of the labels match the model's boxes almost exactly")
    for image_id in evaluation.subset.image_ids[1:]:
        boxes = evaluation.predictions.boxes[image_id][:1]
        evaluation = evaluation.replace_labels(image_id, Boxes.from_arrays(boxes.xyxy + 1, boxes.class_ids))
    assert (evaluation.metrics.map50, evaluation.validity_warning) == (1, "")


def test_classes_match_by_name_unless_mapped(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"a": "Couch", "b": "vehicle"}, ("vehicle", "Couch"))
    detector = create_detector(("sofa", "car", "truck"))
    (unmapped,) = run_evaluation(root, detector)
    assert (unmapped.unpredicted_classes, unmapped.unscored_classes) == (["vehicle"], ["car", "truck"])
    assert unmapped.metrics.aps[:, 0].tolist() == [0, 1]
    class_mapping = {"Car": "vehicle", "truck": "vehicle", "sofa": None}
    (mapped,) = run_evaluation(root, detector, class_mapping=class_mapping)
    assert mapped.metrics.aps[:, 0].tolist() == [0.5, 0]
    assert len(mapped.metrics.predictions) == 2, "NMS must merge the coincident car and truck"


def test_mapping_to_a_deleted_class_is_ignored(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"a": "cat"})
    assert run_evaluation(root, create_detector(), class_mapping={"cat": "deleted"})[0].metrics.map50 == 1


def test_class_excluded_by_the_mapping_causes_one_warning(create_dataset, create_detector, run_evaluation):
    root = create_dataset({"a": "cat"})
    (evaluation,) = run_evaluation(root, create_detector(("cat", "dog")), class_mapping={"cat": None})
    assert evaluation.warnings == ["Excluded or remapped by the class mapping, so scored 0: cat."]
