"""Find the root, format and metadata of the dataset at a path, and open it."""
