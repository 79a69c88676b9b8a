"""Generic widgets, which depend on neither `model` nor the application state."""
