"""The label formats. Each defines a `LabelFormat` and has one entry in `registry`."""
