"""COCO interoperability: results files, image and category ids, and the pycocotools summary."""
