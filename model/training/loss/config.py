"""The loss configurations: the default, which measures best, and the original YOLOv3 loss."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossConfig:
    """The settings of target assignment and of the loss terms."""

    min_scale_xy: float
    """A head's `scale_x_y` is raised to this. Above 1, a cell can predict centers in adjacent cells."""
    min_relative_anchor_iou: float
    """A box is assigned to each anchor whose shape IoU is at least this fraction of the best anchor's."""
    use_center_sampling: bool
    """Assign a box to the cells around its center too, instead of only to the cell that contains it."""
    use_diou: bool
    """Regress boxes with the Distance-IoU (DIoU) loss instead of squared error on the offsets."""
    box_weight: float
    object_weight: float
    class_weight: float
    focal_gamma: float
    """The exponent of the quality focal loss (QFL) on objectness. 0 gives plain binary cross-entropy."""
    quality_exponent: float
    """How fast the objectness target falls for a box's predictions other than its most accurate one."""
    ignore_iou: float | None
    """An unassigned prediction whose IoU with a ground-truth box exceeds this is ignored, not negative."""
    class_balance_exponent: float
    """Boxes are weighted by class frequency to the power of minus this; 0.5 is inverse square-root."""


LOSS_CONFIGS = {
    "default": LossConfig(
        min_scale_xy=2,
        min_relative_anchor_iou=0.4,
        use_center_sampling=True,
        use_diou=True,
        box_weight=15,
        object_weight=8,
        class_weight=4,
        focal_gamma=1.5,
        quality_exponent=2,
        ignore_iou=None,
        class_balance_exponent=0.5,
    ),
    "classic": LossConfig(
        min_scale_xy=0,
        min_relative_anchor_iou=1,
        use_center_sampling=False,
        use_diou=False,
        box_weight=1,
        object_weight=5,
        class_weight=1,
        focal_gamma=0,
        quality_exponent=1,
        ignore_iou=0.5,
        class_balance_exponent=0,
    ),
}
