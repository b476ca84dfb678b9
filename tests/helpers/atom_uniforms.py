"""Random numbers for the atoms kernel, as its sampler draws them."""

from jaxbnn.core.variates import random_words, uniform
from jaxbnn.models.atoms.moves.candidates import Dice


def roll(rng_key, steps, candidates, mark_count):
    return Dice(*map(uniform, random_words(rng_key, *Dice.shapes(steps, candidates, mark_count))))
