"""Plans how an image leaves its split when its last box is deleted, and returns when it is labeled again."""

from model.data.editing.false_backgrounds import (
    find_false_backgrounds,
    find_relabeled_images,
    is_in_shared_directory,
)
from model.data.editing.files.plan import PlanBuilder
from model.data.editing.files.split_assignment import SplitPlanner
from model.data.editing.files.split_directories import UNSPLIT
from model.data.layout.naming import get_directory
from model.data.storage.image_marks import EMPTIED_MARK, FORMER_SPLIT_MARK
from model.errors import ignore_progress


def plan_emptied_images(builder: PlanBuilder) -> dict[str, str | None]:
    """Add the operations, and return the expected split of each image that moves, by its new id.

    An image leaves its list or its COCO or CVAT file or, where a directory is the split, moves to `UNSPLIT`.
    """
    dataset = builder.dataset
    planner = SplitPlanner(builder)
    emptied_ids = find_false_backgrounds(dataset)
    splits = _plan_returns(builder, planner)
    if not dataset.storage.is_multi_image:
        splits |= {item: None for item in emptied_ids if planner.moves_image(item, None)}
    new_ids = planner.plan_splits(splits, ignore_progress) if splits else {}
    for image_id in emptied_ids:
        if image_id in new_ids:
            new_id = new_ids[image_id]
            entry = ""
        elif not dataset.storage.is_multi_image and is_in_shared_directory(dataset, image_id):
            new_id = planner.move_to_directory(image_id, f"{UNSPLIT}/")
            entry = get_directory(image_id)
        else:
            new_id = image_id
            entry = planner.unlist_image(image_id)
        try:
            entry.encode()
        except UnicodeEncodeError:
            # The sidecar cannot store a name's undecodable bytes.
            entry = ""
        split = dataset.infer_split(image_id) or ""
        builder.set_marks({(FORMER_SPLIT_MARK, new_id): f"{split} {entry}", (EMPTIED_MARK, new_id): None})
    planner.finish()
    return {new_id: splits[item] for item, new_id in new_ids.items() if new_id != item}


def _plan_returns(builder: PlanBuilder, planner: SplitPlanner) -> dict[str, str | None]:
    """Plan the returns that assign no split. Return the split of each other relabeled image."""
    dataset = builder.dataset
    splits: dict[str, str | None] = {}
    for image_id in find_relabeled_images(dataset):
        split = dataset.get_former_split(image_id)
        is_unsplit = UNSPLIT in image_id.split("/")
        if split and (is_unsplit or not planner.moves_image(image_id, split)):
            splits[image_id] = split
            continue
        directory = dataset.working_copy.marks[FORMER_SPLIT_MARK, image_id].partition(" ")[2]
        # The sidecar is untrusted, so the destination must be one of the dataset's directories.
        if is_unsplit and directory in dataset.split_resolver.image_directories:
            builder.set_marks({(FORMER_SPLIT_MARK, planner.move_to_directory(image_id, directory)): None})
        else:
            builder.set_marks({(FORMER_SPLIT_MARK, image_id): None})
    return splits
