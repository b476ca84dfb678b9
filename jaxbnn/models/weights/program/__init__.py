"""One program for each way to sample or optimise the weights."""
