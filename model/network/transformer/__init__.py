"""The frozen DINOv2 vision transformer: its forward pass, and the detector that is built around it."""
