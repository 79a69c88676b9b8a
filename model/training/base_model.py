"""Measure whether a base model knows a dataset, and load the light base that replaces an unsuited starter."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from model.class_names import match_class_ids
from model.errors import BoxwrightError
from model.inference.catalog import LIGHT_BASE_PATH
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.model import Model
from model.training.data.sample import TrainingSample, count_boxes_per_class, subsample
from model.training.data.snapshot import DatasetSnapshot
from model.training.validation import ForwardFunction, Validator

_COMPETENCE_IMAGE_COUNT = 10
# The class-agnostic AP50 from which a model is competent, if it has or lacks most of the boxes' class names.
# The starter scores at most 0.35 on eight datasets of new objects, and 0.86 or more on raccoons.
_MIN_AP50_FOR_KNOWN_CLASSES = 0.15
_MIN_AP50_FOR_NEW_CLASSES = 0.6


def is_competent(model: Model, forward: ForwardFunction, snapshot: DatasetSnapshot) -> bool:
    """Return whether `model` already finds the objects in a few training images, under any class name."""
    box_counts = count_boxes_per_class(snapshot.training, len(snapshot.classes))
    is_known = [class_id >= 0 for class_id in match_class_ids(snapshot.classes, model.classes)]
    has_known_classes = 2 * box_counts[is_known].sum() > box_counts.sum()
    min_ap50 = _MIN_AP50_FOR_KNOWN_CLASSES if has_known_classes else _MIN_AP50_FOR_NEW_CLASSES

    subset = subsample(snapshot.training, _COMPETENCE_IMAGE_COUNT)
    agnostic_samples = [replace(sample, boxes=sample.boxes.replace(class_ids=0)) for sample in subset]
    validator = Validator(agnostic_samples, ["object"], model.layers, model.preprocessing)
    # Training reports unreadable images.
    with suppress(BoxwrightError):
        scores, _ = validator.validate(forward, ["object"] * len(model.classes))
        return scores.map50 >= min_ap50
    return False


def was_fine_tuned_on(model: Model, samples: Sequence[TrainingSample]) -> bool:
    """Return whether `model` comes from an earlier round of training on these images."""
    subset = subsample(samples, _COMPETENCE_IMAGE_COUNT)
    return any(sample.compute_digest() in model.training_image_digests for sample in subset)


def load_light_base(config: DetectorConfig) -> Model:
    """Load the bundled MobileNetV4 detector, with the input size and tile count of `config`."""
    return load_model(replace(config, source=str(LIGHT_BASE_PATH)), for_training=True)
