"""Present an evaluation as tables, plots, image crops and an HTML report."""
