"""Dataset review: the label audit, class crops and active learning."""
