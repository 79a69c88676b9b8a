"""Online learning: a detector that is updated after each labeled image, and example-based search."""
