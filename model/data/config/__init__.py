"""Parse and edit the files that configure a dataset: class lists, `data.yaml` and Darknet `.data`."""
