"""Open, read, edit and convert labeled image datasets in place."""
