"""The open dataset: its editing session and its filtered image list."""
