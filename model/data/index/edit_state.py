"""A partial snapshot of a dataset: the unit in which edits are applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from model.data.types import Documents, Marks


@dataclass(frozen=True)
class EditState:
    """The values, before or after an edit, of the parts of a dataset that it changes."""

    documents: Documents = field(default_factory=dict)
    marks: Marks = field(default_factory=dict)
    row_ids: dict[str, Sequence[int]] = field(default_factory=dict)
    """By image id."""
    classes: tuple[str, ...] | None = None
    """None if the edit does not change the class list."""
