"""Samplers: kernels and their tuning, arranged as programs for the engine."""

from jaxbnn.core.model import Sampler
from jaxbnn.models.atoms.program import ReversibleJump
from jaxbnn.models.hybrid.sampler import Alternating
from jaxbnn.models.weights.point_estimates import MAP, LeastSquares
from jaxbnn.models.weights.program.mclmc import MCLMC
from jaxbnn.models.weights.program.nuts import NUTS
from jaxbnn.models.weights.program.svi import SVI
from jaxbnn.models.weights.sampler import SGHMC, SGLD, CoinSGHMC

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
