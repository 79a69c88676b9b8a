"""Training beside a frozen vision transformer, which runs once for each image instead of at each step."""
