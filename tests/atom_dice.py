"""Random numbers for the atoms kernel, as its sampler draws them."""

from jaxbnn.kernels.atom_candidates import Dice
from jaxbnn.kernels.choice import random_words, uniform


def roll(rng_key, steps, candidates, mark_count):
    return Dice(*map(uniform, random_words(rng_key, *Dice.shapes(steps, candidates, mark_count))))
