"""The first stage of fine-tuning: a linear probe, which trains the heads' outputs on cached features."""
