"""The parsed content of a dataset's configuration file."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DatasetConfig:
    """The values that one class list, YAML file or Darknet `.data` file declares."""

    names: list[str] | None = None
    """Class names in id order."""
    names_file: str | None = None
    """The stored path of a separate class list."""
    splits: list[tuple[str, str]] = field(default_factory=list)
    """(split, stored path of an image directory or image list)."""
    base_path: str = ""
    """The value of `path` in a YAML file: the directory that the paths in `splits` are relative to."""
    keypoint_value_count: int = 0
    """The number of values after the box in each YOLO row: the product of `kpt_shape`."""
    class_count: int = 0
    """The value of `nc` in a YAML file."""
