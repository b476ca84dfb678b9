"""A sum of ramps, whose number is learned."""
