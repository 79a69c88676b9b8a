"""The Review panel: label issues, class crops, class and size balance, and leakage between splits."""
