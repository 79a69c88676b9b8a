"""The worker process of click to box."""
