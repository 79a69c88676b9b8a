"""Fine-tuning: turn a dataset snapshot and a base model into a checkpoint. The entry point is `train`."""
