"""The Evaluate panel: detection metrics, each linked to the images behind it."""
