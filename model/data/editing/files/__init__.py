"""Edits that move files: removing and restoring images, and assigning them to splits."""
