"""Parse and edit label file text while preserving its formatting."""
