"""The dialog that selects the output layout and the input shape of an ONNX export."""

from PySide6.QtWidgets import QCheckBox, QDialog, QRadioButton, QWidget

from app.widgets.controls import create_hbox, create_label, create_push_button, create_vbox
from model.network.onnx_export import MAX_NMS_DETECTIONS, OnnxOptions


class OnnxOptionsDialog(QDialog):
    """Offers the options of `boxwright export --to onnx`, with the toolbar's size and thresholds."""

    def __init__(
        self, parent: QWidget, *, input_size: int, score_threshold: float, iou_threshold: float
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export as ONNX")
        self._score_threshold = score_threshold
        self._iou_threshold = iou_threshold
        ultralytics_button = QRadioButton("Ultralytics layout: N × (4 + classes) × predictors")
        ultralytics_button.setChecked(True)
        self.yolov5_button = QRadioButton("YOLOv5 layout: N × predictors × (5 + classes)")
        self.nms_button = QRadioButton(
            f"NMS built in: N × {MAX_NMS_DETECTIONS} × 6, "
            f"at confidence {score_threshold:.2f} and IoU {iou_threshold:.2f}"
        )
        self.fixed_shape_checkbox = QCheckBox(
            f"Fixed shape: one image of {input_size} px, for TensorRT and edge compilers"
        )
        export_button = create_push_button("Export…", self.accept, role="primary")
        export_button.setDefault(True)
        self.setLayout(
            create_vbox(
                create_label("Output", "heading"),
                ultralytics_button,
                self.yolov5_button,
                self.nms_button,
                create_label("Input", "heading"),
                self.fixed_shape_checkbox,
                create_label("The image size and the thresholds are those in the toolbar.", "muted"),
                create_hbox(None, create_push_button("Cancel", self.reject), export_button),
                margin=16,
                spacing=10,
            )
        )

    def get_options(self) -> OnnxOptions:
        return OnnxOptions(
            layout="yolov5" if self.yolov5_button.isChecked() else "ultralytics",
            has_fixed_shape=self.fixed_shape_checkbox.isChecked(),
            has_nms=self.nms_button.isChecked(),
            score_threshold=self._score_threshold,
            iou_threshold=self._iou_threshold,
        )
