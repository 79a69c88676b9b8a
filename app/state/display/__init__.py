"""What the canvas displays: the image or video frame, its boxes, and edits to them."""
