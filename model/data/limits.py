"""Size and nesting limits for dataset files. Input that exceeds one is rejected before it is parsed."""

MAX_CLASSES = 50_000
MAX_LABEL_BYTES = 16_000_000
"""Applies to a YOLO label file."""
MAX_YOLO_LINES = 200_000
MAX_YOLO_LINE_LENGTH = 1_000_000
MAX_MARKUP_BYTES = 128_000_000
"""Applies to a VOC or LabelMe file. A LabelMe file may embed its image."""
MAX_IMAGE_LIST_BYTES = 256_000_000
MAX_CONFIG_BYTES = 1_000_000
"""Applies to a class list, a dataset YAML file or a Darknet `.data` file."""
MAX_COCO_BYTES = 2_000_000_000
MAX_JSON_DEPTH = 64
