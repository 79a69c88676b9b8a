"""Parse and edit Darknet `.data` files."""

import re

from model.data.config.dataset_config import DatasetConfig

_CLASS_COUNT = re.compile(r"((?:^\ufeff?|[\r\n])[ \t]*classes[ \t]*=[ \t]*)\d+")
_SPLIT_BY_KEY = {"train": "train", "valid": "val", "val": "val", "test": "test"}


def parse_darknet_data(text: str) -> DatasetConfig:
    """Parse the `key = value` lines that give the class list and the image list of each split."""
    assignments = (line.partition("=") for line in text.lstrip("\ufeff").splitlines())
    values = {key.strip().lower(): value.strip() for key, _, value in assignments}
    splits = [(split, values[key]) for key, split in _SPLIT_BY_KEY.items() if values.get(key)]
    return DatasetConfig(names_file=values.get("names"), splits=splits)


def replace_class_count(text: str, class_count: int) -> str:
    """Return `text` with the value of `classes` set to `class_count`."""
    return _CLASS_COUNT.sub(rf"\g<1>{class_count}", text)
