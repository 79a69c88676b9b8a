"""Training from the window: the current run, past runs and the dataset summary."""
