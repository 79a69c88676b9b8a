"""The Qt-free core: datasets, networks, inference, training, evaluation and review."""
