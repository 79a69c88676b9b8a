"""The current model: loading, thresholds, INT8 calibration and tiling advice."""
