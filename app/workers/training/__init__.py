"""The training process and its messages."""
