"""COCO JSON, in which one file holds the annotations of many images."""
