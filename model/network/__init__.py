"""YOLOv3 networks: layer specs, weights, and the file formats that store them."""
