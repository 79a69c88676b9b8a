"""CVAT's own XML ("CVAT for images 1.1"), in 0-based pixels. A document is one <image> element."""
