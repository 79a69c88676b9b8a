"""The panels, bars and dialogs around the canvas. None imports another."""
