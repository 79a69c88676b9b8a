"""Editing a dataset in place: edit operations, the undo stack, conflict resolution and background saving."""
