"""Runs the labeling simulation of version 0.1.0, and prints each image's action count as a JSON list.

With a checkout of that version as the working directory and on `PYTHONPATH`:
python -P released_labeling.py DATASET IMAGES_PER_SECOND IMAGE_COUNT
"""

import importlib
import json
import sys
from collections import Counter
from contextlib import redirect_stdout, suppress


class _ImageLimitError(Exception):
    """The requested number of images has been labeled."""


def main() -> None:
    dataset, images_per_second, image_count = sys.argv[1:]
    simulation = vars(importlib.import_module("benchmarks.labelling"))
    count_actions = simulation["actions"]
    costs: list[int] = []

    def record_actions(proposals: object, ground_truth: object, *lenient_iou: float) -> Counter[str]:
        if len(costs) == int(image_count):
            raise _ImageLimitError
        action_counts: Counter[str] = count_actions(proposals, ground_truth, *lenient_iou)
        if not lenient_iou:
            costs.append(simulation["cost"](action_counts))
        return action_counts

    simulation["actions"] = record_actions
    sys.argv[1:] = ["starter", dataset, "--order", "name", "--images-a-second", images_per_second]
    with redirect_stdout(sys.stderr), suppress(_ImageLimitError):
        simulation["main"]()
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
