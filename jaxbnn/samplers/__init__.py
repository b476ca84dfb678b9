"""Samplers: kernels and their tuning, arranged as programs for the engine."""

from jaxbnn.samplers.alternating import Alternating
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.mclmc import MCLMC
from jaxbnn.samplers.nuts import NUTS
from jaxbnn.samplers.point_estimates import MAP, LeastSquares
from jaxbnn.samplers.reversible_jump import ReversibleJump
from jaxbnn.samplers.stochastic_gradient import SGHMC, SGLD, CoinSGHMC
from jaxbnn.samplers.svi import SVI

__all__ = [
    "MAP",
    "MCLMC",
    "NUTS",
    "SGHMC",
    "SGLD",
    "SVI",
    "Alternating",
    "CoinSGHMC",
    "LeastSquares",
    "ReversibleJump",
    "Sampler",
]

# The sampler "auto" is the first that suits the prior.
BY_NAME: dict[str, type[Sampler]] = {
    sampler.name: sampler
    for sampler in (CoinSGHMC, SGHMC, SGLD, MCLMC, NUTS, ReversibleJump, Alternating)
} | {estimator.name: estimator for estimator in (LeastSquares, MAP, SVI)}
