"""The Train panel: starts fine-tuning, and shows the current run and the run history."""
