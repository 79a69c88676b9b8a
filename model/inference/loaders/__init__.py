"""One `ModelLoader` per model file format. `model.inference.registry` lists them."""
