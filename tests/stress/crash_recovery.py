"""Kills a process that edits a dataset at a random moment, and checks that every completed edit survives.

python -m tests.stress.crash_recovery [--runs N]

The expected labels come from a reference model that shares no code with the editor. The files are checked
with independent parsers as well as with Boxwright's.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import NamedTuple
from xml.etree import ElementTree

from model.boxes import Boxes
from model.data.convert import convert_dataset
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from tests.support.large_datasets import write_coco_dataset, write_yolo_dataset

type LabelsPerImage = list[list[tuple[str, tuple[int, ...]]]]
"""The class name and integer xyxy of each box, for each edited image."""

_EDITED_IMAGE_COUNT = 12
_BOXES_PER_IMAGE = 8
_CLASS_COUNT = 40
_MERGE_INTERVAL = 25
_LAYOUT_ACTIONS = ("remove", "split", "restore", "undo", "split")
_LAYOUT_BATCH_SIZE = 5
_REMOVED = "removed"
_IMAGE_NUMBER = re.compile(r"(\d+)\.\w+$")
_ROUNDING_BIAS = 0.003
"""Makes a coordinate near x.5 round the same way, whatever precision its file stores."""
_SAVE_TIMEOUT_SECONDS = 60
_READY_SIGNAL = b"!"


class Action(NamedTuple):
    name: str
    image_index: int
    selector: int
    """A random number that selects the box to delete, the class to merge, and the delay after the edit."""
    xyxy: tuple[int, ...]


class DatasetState(NamedTuple):
    labels: LabelsPerImage
    other_class_counts: Counter[str]
    """Boxes per class in the remaining images, which only class merges change."""
    splits: list[str | None]
    """The split of each edited image, or `_REMOVED`."""
    removed_splits: dict[int, str | None]
    """The split that each removed image returns to."""

    def hide_removed_labels(self) -> DatasetState:
        pairs = zip(self.labels, self.splits, strict=True)
        labels = [[] if split == _REMOVED else boxes for boxes, split in pairs]
        return self._replace(labels=labels, removed_splits={})


def find_edited_images(dataset: Dataset) -> list[str]:
    """Return the current id of each edited image, or "" if it has been removed."""
    ids_by_number = {int(_IMAGE_NUMBER.findall(image_id)[0]): image_id for image_id in dataset.images}
    return [ids_by_number.get(number, "") for number in range(_EDITED_IMAGE_COUNT)]


def select_batch(splits: list[str | None], action: Action) -> list[int]:
    """Return the indices of the images that a "remove" or "split" action changes. Image 0 always stays."""
    indices = range(action.image_index, min(action.image_index + _LAYOUT_BATCH_SIZE, _EDITED_IMAGE_COUNT))
    return [index for index in indices if index and splits[index] not in (_REMOVED, select_split(action))]


def select_split(action: Action) -> str:
    return ("train", "val", "test")[action.selector % 3]


def generate_actions(seed: int) -> Iterator[Action]:
    """Yield random actions. With an odd `seed`, half of them remove, restore or split images."""
    rng = Random(seed)
    for index in count():
        name = (
            "merge" if index % _MERGE_INTERVAL == 3 else rng.choice(["add", "add", "move", "delete", "undo"])
        )
        if seed % 2 and rng.random() < 0.5:
            name = rng.choice(_LAYOUT_ACTIONS)
        left = rng.randrange(300)
        top = rng.randrange(200)
        xyxy = (left, top, left + 20 + left % 50, top + 30)
        yield Action(name, rng.randrange(_EDITED_IMAGE_COUNT), rng.randrange(1000), xyxy)


def choose_classes_to_merge(labels: LabelsPerImage, action: Action) -> tuple[str, str] | None:
    """Return the source and target class names, or None if only one class remains."""
    names = sorted({name for boxes in labels for name, _ in boxes})
    return (names[action.selector % (len(names) - 1) + 1], names[0]) if len(names) > 1 else None


def apply_to_reference_model(history: list[DatasetState], action: Action) -> None:
    """Push the state after `action` onto the undo stack `history`, or pop it for an undo."""
    if action.name == "undo":
        if len(history) > 1:
            history.pop()
        return
    labels = [list(boxes) for boxes in history[-1].labels]
    class_counts = history[-1].other_class_counts.copy()
    splits = list(history[-1].splits)
    removed_splits = dict(history[-1].removed_splits)
    boxes = labels[0 if splits[action.image_index] == _REMOVED else action.image_index]
    first_class_name = boxes[0][0]
    visible_labels = history[-1].hide_removed_labels().labels
    if action.name in ("remove", "split") and (batch := select_batch(splits, action)):
        for index in batch:
            if action.name == "remove":
                removed_splits[index] = splits[index]
            splits[index] = _REMOVED if action.name == "remove" else select_split(action)
    elif action.name == "restore" and _REMOVED in splits:
        splits = [removed_splits.pop(index, split) for index, split in enumerate(splits)]
    elif action.name == "merge" and (class_pair := choose_classes_to_merge(visible_labels, action)):
        source, target = class_pair
        labels = [[(target if name == source else name, xyxy) for name, xyxy in boxes] for boxes in labels]
        class_counts[target] += class_counts.pop(source, 0)
    elif action.name == "move":
        boxes[0] = first_class_name, action.xyxy
    elif action.name == "delete" and len(boxes) > 1:
        del boxes[action.selector % len(boxes)]
    else:
        boxes.append((first_class_name, action.xyxy))
    history.append(DatasetState(labels, class_counts, splits, removed_splits))


def apply_to_editor(dataset: Dataset, editor: DatasetEditor, action: Action) -> None:
    image_ids = find_edited_images(dataset)
    image_id = image_ids[action.image_index] or image_ids[0]
    boxes = dataset.get_labels(image_id).boxes
    batch = [image_ids[index] for index in select_batch(read_splits(dataset), action)]
    if action.name == "undo":
        editor.undo()
    elif action.name == "remove" and batch:
        editor.remove_images(batch)
    elif action.name == "split" and batch:
        editor.set_splits(dict.fromkeys(batch, select_split(action)))
    elif action.name == "restore" and "" in image_ids:
        editor.restore_images([image.id for image in editor.list_removed_images()])
    elif action.name == "merge" and (
        class_pair := choose_classes_to_merge(read_edited_labels(dataset), action)
    ):
        source_id, target_id = map(dataset.classes.index, class_pair)
        editor.merge_classes(source_id, target_id)
    elif action.name == "move":
        editor.set_boxes(
            image_id, Boxes.concatenate([boxes[:1].replace(xyxy=action.xyxy), boxes[1:]]), "Move"
        )
    elif action.name == "delete" and len(boxes) > 1:
        editor.set_boxes(image_id, boxes[boxes.ids != boxes.ids[action.selector % len(boxes)]], "Delete")
    else:
        new_box = Boxes.from_arrays(action.xyxy, boxes.class_ids[0])
        editor.set_boxes(image_id, Boxes.concatenate([boxes, new_box]), "Draw")


def read_edited_labels(dataset: Dataset) -> LabelsPerImage:
    labels = []
    for image_id in find_edited_images(dataset):
        boxes = dataset.get_labels(image_id).boxes if image_id else Boxes.from_arrays()
        rows = zip(boxes.class_ids, (boxes.xyxy + _ROUNDING_BIAS).tolist(), strict=True)
        labels.append([(dataset.classes[class_id], tuple(map(round, xyxy))) for class_id, xyxy in rows])
    return labels


def read_splits(dataset: Dataset) -> list[str | None]:
    return [dataset.get_split(image_id) if image_id else _REMOVED for image_id in find_edited_images(dataset)]


def read_state(dataset: Dataset) -> DatasetState:
    labels = read_edited_labels(dataset)
    dataset.build_index()
    other_ids = set(dataset.images).difference(find_edited_images(dataset))
    summaries = filter(None, map(dataset.get_summary, other_ids))
    class_counts = Counter(
        dataset.classes[class_id] for summary in summaries for class_id in summary.class_ids
    )
    return DatasetState(labels, class_counts, read_splits(dataset), {})


def edit_until_killed(root: Path, seed: int) -> None:
    """Edit in the child process. Prints `_READY_SIGNAL`, then one byte per completed edit."""
    dataset = open_dataset(root)
    editor = DatasetEditor(dataset, lambda status: None)
    os.write(1, _READY_SIGNAL)
    for action in generate_actions(seed):
        apply_to_editor(dataset, editor, action)
        os.write(1, b".")
        time.sleep(action.selector % 8 / 1000)


def start_and_kill_editor(root: Path, seed: int, max_delay_seconds: float) -> int:
    """Kill an editing process after a random delay, and return the number of edits that it completed."""
    command = [sys.executable, "-m", "tests.stress.crash_recovery", "--edit", str(root), "--seed", str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        assert process.stdout and process.stdout.read(1) == _READY_SIGNAL
        time.sleep(Random(seed).uniform(0, max_delay_seconds))
        assert process.poll() is None, "the editing process exited before it was killed"
        process.kill()
        return len(process.stdout.read())


def assert_files_are_well_formed(root: Path) -> None:
    """Assert that no label file is partly written, and that no COCO annotation id is repeated."""
    for path in root.rglob("*.[txj]*"):
        relative_path = path.relative_to(root)
        if ".boxwright" in str(relative_path) or path.suffix not in (".txt", ".xml", ".json"):
            continue
        text = path.read_text()
        if path.suffix == ".xml":
            ElementTree.fromstring(text)
        elif path.suffix == ".json":
            ids = [annotation["id"] for annotation in json.loads(text).get("annotations", [])]
            assert len(ids) == len(set(ids)), path
        elif "labels" in relative_path.parts:
            assert text.endswith("\n") and all(len(line.split()) == 5 for line in text.splitlines()), path


def check_crash_recovery(root: Path, seed: int, max_delay_seconds: float) -> tuple[int, bool]:
    """Kill one editing process and verify the recovery.

    Returns the number of completed edits, and whether the recovery needed the journal or a stored plan.
    """
    history = [read_state(open_dataset(root))]
    edit_count = start_and_kill_editor(root, seed, max_delay_seconds)
    actions = generate_actions(seed)
    for action in islice(actions, edit_count):
        apply_to_reference_model(history, action)
    # The edit in progress at the kill may also be present, but only in full.
    complete_states = [history[-1]]
    apply_to_reference_model(history, next(actions))
    complete_states.append(history[-1])
    allowed_states = [state.hide_removed_labels() for state in complete_states]

    assert_files_are_well_formed(root)
    has_plan = (root / ".boxwright/plan.json").exists()
    dataset = open_dataset(root)
    has_journal_entries = has_plan or bool(dataset.working_copy.recovered_entries)
    recovered_state = read_state(dataset)
    assert recovered_state in allowed_states, (
        f"seed {seed}: an edit was lost after {edit_count} edits; problems: {dataset.get_problems()}"
    )

    status = DatasetEditor(dataset, lambda status: None).close(_SAVE_TIMEOUT_SECONDS)
    assert not (status.pending_count or status.error_message or status.conflicts), status
    assert_files_are_well_formed(root)
    # The temporary file of a plan that was never stored remains in the sidecar until the next move.
    assert not {*root.rglob("*.boxwright-tmp")} - {*root.glob(".boxwright/*.boxwright-tmp")}

    (root / ".boxwright").mkdir(exist_ok=True)
    sidecar_path = (root / ".boxwright").rename(root / ".hidden-sidecar")
    dataset = open_dataset(root)
    assert read_state(dataset) == recovered_state, f"seed {seed}: a recovered edit was not saved to the files"
    assert not dataset.get_problems(), dataset.get_problems()

    # Restoring follows the class merges that the sidecar records.
    sidecar_path.rename(root / ".boxwright")
    dataset = open_dataset(root)
    editor = DatasetEditor(dataset, lambda status: None)
    editor.restore_images([image.id for image in editor.list_removed_images()])
    editor.close(_SAVE_TIMEOUT_SECONDS)
    assert all(find_edited_images(dataset)), f"seed {seed}: a removed image cannot be restored"
    expected_labels = [state.labels for state in complete_states]
    assert read_edited_labels(dataset) in expected_labels, f"seed {seed}: a removed label was lost"
    return edit_count, has_journal_entries


def write_dataset(root: Path, format_name: str, image_count: int) -> None:
    if format_name == "coco":
        write_coco_dataset(root, image_count, _BOXES_PER_IMAGE, _CLASS_COUNT)
    else:
        with tempfile.TemporaryDirectory() as source_name:
            write_yolo_dataset(Path(source_name), image_count, _BOXES_PER_IMAGE, _CLASS_COUNT)
            convert_dataset(open_dataset(Path(source_name)), format_name, root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="seed of the first run; each run adds 1")
    parser.add_argument("--coco-images", type=int, default=10_000, help="images in the large COCO file")
    parser.add_argument("--edit", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.edit:
        edit_until_killed(arguments.edit, arguments.seed)
    scenarios = [(format_name, 60, 0.4) for format_name in ("yolo", "voc", "labelme", "coco")]
    scenarios.append(("coco", arguments.coco_images, arguments.coco_images / 8_000))
    total_edit_count = 0
    journal_recovery_count = 0
    with tempfile.TemporaryDirectory() as temporary_name:
        os.environ["BOXWRIGHT_CACHE"] = f"{temporary_name}/cache"
        root = Path(temporary_name, "edited")
        for seed in range(arguments.seed, arguments.seed + arguments.runs):
            format_name, image_count, max_delay_seconds = scenarios[seed % len(scenarios)]
            source = Path(temporary_name, f"{format_name}-{image_count}")
            if not source.exists():
                write_dataset(source, format_name, image_count)
            # Hard links suffice, since saving replaces a file and never writes into it.
            shutil.copytree(source, root, copy_function=os.link)
            edit_count, has_journal_entries = check_crash_recovery(root, seed, max_delay_seconds)
            total_edit_count += edit_count
            journal_recovery_count += has_journal_entries
            shutil.rmtree(root)
    print(
        f"{arguments.runs} kills, {total_edit_count:,} completed edits, none lost; "
        f"{journal_recovery_count} runs needed the journal or a stored plan"
    )


if __name__ == "__main__":
    main()
