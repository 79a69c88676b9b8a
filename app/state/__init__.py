"""Application state: controllers built from QObjects and signals, with no widgets."""
