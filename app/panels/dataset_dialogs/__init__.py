"""The dialogs that split and export a dataset."""
