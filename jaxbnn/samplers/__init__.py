"""Samplers: kernels and their tuning, arranged as programs for the engine."""

from jaxbnn.samplers.alternating import Alternating
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.mclmc import MCLMC
from jaxbnn.samplers.nuts import NUTS
from jaxbnn.samplers.reversible_jump import ReversibleJump
from jaxbnn.samplers.stochastic_gradient import SGHMC, SGLD, CoinSGHMC

__all__ = [
    "MCLMC",
    "NUTS",
    "SGHMC",
    "SGLD",
    "Alternating",
    "CoinSGHMC",
    "ReversibleJump",
    "Sampler",
]

BY_NAME: dict[str, type[Sampler]] = {
    sampler.name: sampler
    for sampler in (CoinSGHMC, SGHMC, SGLD, MCLMC, NUTS, ReversibleJump, Alternating)
}
