"""Training data: samples, the train/validation split, augmentation and batch loading."""
