"""The YOLO loss: its configurations, target assignment and loss terms."""
