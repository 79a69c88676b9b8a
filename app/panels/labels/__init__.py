"""The Labels panel: the classes, and the boxes of the current image."""
