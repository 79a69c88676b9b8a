"""Export images and labels as a new dataset that other trainers read correctly."""
