"""Small datasets whose images are distinct, or related in a known way."""

import hashlib

import numpy as np
from PIL import Image


def create_pattern(seed, size=(48, 32)):
    """Return a smooth random image that resembles no image with another `seed`."""
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)


def write_labeled_image(root, file, image, class_ids=(0,)):
    """Write `images/FILE`, and its YOLO labels unless `class_ids` is None."""
    image_path = root / "images" / file
    image_path.parent.mkdir(parents=True, exist_ok=True)
    image.save(image_path)
    if class_ids is not None:
        label_path = (root / "labels" / file).with_suffix(".txt")
        label_path.parent.mkdir(parents=True, exist_ok=True)
        label_path.write_text("".join(f"{class_id} 0.5 0.5 0.5 0.5\n" for class_id in class_ids))
    (root / "classes.txt").write_text("cat\ndog\nbird\n")


def create_distinct_dataset(root, image_count, directory=""):
    """Write a dataset in which every fifth image has a dog and the others a cat, and return `root`."""
    for index in range(image_count):
        write_labeled_image(
            root, f"{directory}photo{index}.png", create_pattern(index), [int(index % 5 == 0)]
        )
    return root


def create_roboflow_dataset(root, source_count):
    """Write three dissimilar copies of each source, named as Roboflow names them, and return `root`."""
    for index in range(3 * source_count):
        digest = hashlib.md5(bytes([index])).hexdigest()
        write_labeled_image(root, f"source{index // 3}_jpg.rf.{digest}.jpg", create_pattern(index))
    return root
