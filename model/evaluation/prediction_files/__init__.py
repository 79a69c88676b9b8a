"""Files of predictions that stand in for a model: COCO results, YOLO text files and `detect --json` lines."""
