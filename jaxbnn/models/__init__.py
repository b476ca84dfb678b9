"""One package for each model. Other packages reach them through `registry`."""
