"""Accuracy of training, tiling, label auditing, active learning and box propagation."""
