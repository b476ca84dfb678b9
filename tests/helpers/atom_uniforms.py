"""Random numbers for the atoms kernel, as its sampler draws them."""

from jaxbnn.core.variates import random_words, uniform
from jaxbnn.models.atoms.moves.candidates import Variates


def roll(rng_key, steps, candidates, mark_count):
    return Variates(
        *map(uniform, random_words(rng_key, *Variates.shapes(steps, candidates, mark_count)))
    )
