"""Runs ONNX detectors of any maker with OpenVINO. `detector.load_onnx_detector` is the entry point."""
