from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from model.boxes import box_iou
from model.errors import BoxwrightError
from model.images import read_image
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.online_learning.checkpoint import save_run
from model.online_learning.learner import OnlineLearner
from model.online_learning.proposals import BREAK_EVEN_SCORE
from model.online_learning.similar import SimilarObjectFinder
from model.training.base_model import load_light_base
from model.training.run_history import list_runs
from tests.support.disc_images import write_disc_image


@pytest.fixture(scope="module")
def light_base():
    return load_light_base(DetectorConfig())


@pytest.fixture
def samples(tmp_path):
    return [write_disc_image(tmp_path / f"{seed}.png", seed) for seed in range(3)]


def run_update(learner, classes, samples, step_count):
    learner.set_samples(classes, samples, {})
    list(learner.iter_update(step_count))


def test_learns_from_one_image_and_keeps_that_in_a_saved_run_and_through_class_edits(
    light_base, samples, tmp_path
):
    learner = OnlineLearner(light_base)
    with pytest.raises(BoxwrightError, match="Nothing has been learned"):
        save_run(learner, tmp_path)
    run_update(learner, ["disc"], samples[:1], step_count=12)
    assert learner.tracker.savings.image_count == 0
    proposals = learner.propose_boxes(samples[1].path)
    assert box_iou(proposals.xyxy[:3], samples[1].boxes.xyxy).max(axis=0).min() > 0.5

    # The second image is scored with the proposals from before its update.
    with patch.object(learner.tracker, "record_image", wraps=learner.tracker.record_image) as record_image:
        run_update(learner, ["disc"], samples[:2], step_count=1)
    np.testing.assert_array_equal(record_image.call_args.args[0].xyxy, proposals.xyxy)

    path = save_run(learner, tmp_path)
    saved_model = load_model(DetectorConfig(str(path)), for_training=True)
    [run] = list_runs(tmp_path)
    assert (run.record.training_image_count, run.record.scores.map50) == (2, 0)
    assert saved_model.training_image_digests >= {sample.compute_digest() for sample in samples[:2]}
    assert samples[2].compute_digest() not in saved_model.training_image_digests
    for key, values in learner.get_model().weights.items():
        np.testing.assert_array_equal(saved_model.weights[key], values)

    expected = learner.propose_boxes(samples[2].path)[:3]
    for classes in (["circle"], ["circle", "square"]):
        learner.set_samples(classes, samples[:2], {})
        assert not learner.needs_update
        proposals = learner.propose_boxes(samples[2].path)[:3]
        np.testing.assert_allclose(proposals.scores, expected.scores, atol=1e-5)
        assert proposals.class_ids.tolist() == [0, 0, 0]


def test_update_is_needed_for_changed_labels_and_skips_an_unreadable_image(light_base, samples):
    learner = OnlineLearner(light_base)
    background = replace(samples[0], boxes=samples[0].boxes[:0])
    learner.set_samples(["disc"], [background], {})
    assert not learner.needs_update

    samples[0].path.write_text("damaged")
    run_update(learner, ["disc"], samples[:1], step_count=1)
    assert (learner.update_count, learner.needs_update) == (0, False)
    learner.set_samples(["disc"], [replace(samples[0], boxes=samples[0].boxes[:1])], {})
    assert learner.needs_update


def test_find_similar_proposes_the_other_objects_only(light_base, tmp_path):
    sample = write_disc_image(tmp_path / "discs.png", seed=0, disc_count=6)
    finder = SimilarObjectFinder(light_base)
    proposals = finder.find_similar(read_image(sample.path), sample.boxes[:1].replace(class_ids=4))
    proposals = proposals[proposals.scores >= BREAK_EVEN_SCORE]
    assert proposals.class_ids.tolist() == [4] * 5
    assert box_iou(proposals.xyxy, sample.boxes.xyxy[1:]).max(axis=0).min() > 0.7


@pytest.mark.parametrize("xyxy", [(0, 0, 256, 192), (3, 0, 3.5, 192), (250, 190, 256, 192)])
def test_find_similar_accepts_extreme_examples(light_base, samples, xyxy):
    image = read_image(samples[0].path)
    image = type(image).from_array(image.pixels[:48, :64].copy())
    example = samples[0].boxes[:1].replace(xyxy=np.divide(xyxy, 4))
    proposals = SimilarObjectFinder(light_base).find_similar(image, example)
    assert ((proposals.xyxy >= 0) & (proposals.xyxy <= np.add((64, 48, 64, 48), 1e-6))).all()
