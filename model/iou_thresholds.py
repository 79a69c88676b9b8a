"""IoU thresholds that decide when two boxes refer to the same thing."""

SAME_OBJECT_IOU = 0.5
"""A prediction and a label cover the same object: the matching threshold of mAP50."""

SAME_BOX_IOU = 0.7
"""Two predictions are one box, allowing for the shift that another model or input size causes."""

DEFAULT_NMS_IOU = 0.45
"""Darknet's default threshold for non-maximum suppression."""
