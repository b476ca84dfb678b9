"""Samplers and estimators. Each only holds options for `fit`."""

from jaxbnn.core.model import Sampler
from jaxbnn.models.atoms.sampler import ReversibleJump
from jaxbnn.models.hybrid.sampler import Alternating
from jaxbnn.models.weights.sampler import (
    MAP,
    MCLMC,
    NUTS,
    SGHMC,
    SGLD,
    SVI,
    CoinSGHMC,
    LeastSquares,
)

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
