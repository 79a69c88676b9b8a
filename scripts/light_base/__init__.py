"""Builds the light base, which fine-tuning starts from when the starter does not know the objects."""
