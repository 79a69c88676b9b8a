"""In-memory views of a dataset's labels: the index of every image, and a cache of recently loaded ones."""
