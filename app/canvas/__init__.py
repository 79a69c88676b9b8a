"""The canvas: renders the image and its boxes, and turns pointer input into selections and edits.

Image coordinates are pixels of the upright image. Canvas coordinates are the widget's logical pixels.
"""
