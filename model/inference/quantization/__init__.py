"""Post-training INT8 quantization for OpenVINO: calibration, graph construction and validation."""
