"""Kernels, algebra and checks of chains that know no model."""
