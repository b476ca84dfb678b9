"""The options of the point estimates: least squares and MAP."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from jaxbnn.checks import number_between
from jaxbnn.custom_network import AnyNetwork
from jaxbnn.engine.program import Program
from jaxbnn.model import Model
from jaxbnn.priors import Gaussian, Mixture, Prior, Relaxed, SpikeSlab
from jaxbnn.priors.base import WeightPrior
from jaxbnn.samplers.base import Sampler
from jaxbnn.samplers.descent_program import DescentProgram, LeastSquaresProgram, MapProgram
from jaxbnn.samplers.stochastic_gradient import CoinSGHMC

FULL_BATCH_ROWS, BATCH_SIZE = 1024, 512


@dataclass(frozen=True)
class PointEstimator(Sampler):
    """Each restart begins as a chain of `CoinSGHMC` would, and takes `warmup` steps of Adam.

    Parameters
    ----------
    start, start_steps
        As for `CoinSGHMC`.
    step_scale
        Multiplies the learning rate.
    """

    start: str = "auto"
    start_steps: int | None = None
    step_scale: float = 1.0

    kind = "point"
    default_warmup = 5000
    moves_masks = True
    program_type: ClassVar[type[DescentProgram]]

    def __post_init__(self) -> None:
        checked = self.starts_as
        object.__setattr__(self, "start", checked.start)
        object.__setattr__(self, "start_steps", checked.start_steps)
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    @property
    def starts_as(self) -> CoinSGHMC:
        return CoinSGHMC(start=self.start, start_steps=self.start_steps)

    def complete(self, rows: int, inputs: int, prior: Prior, network: AnyNetwork | None) -> Self:
        assert isinstance(prior, WeightPrior)
        chosen = self.starts_as.complete(rows, inputs, prior, network)
        return replace(self, start=chosen.start, start_steps=chosen.start_steps)

    def batch_size(self, rows: int, requested: int | None) -> int:
        return min(rows, requested or (rows if rows <= FULL_BATCH_ROWS else BATCH_SIZE))

    def program(self, model: Model, batch_size: int) -> Program:
        adam_steps = None if self.start == "atoms" else self.start_steps
        return self.program_type(model, batch_size, adam_steps, self.step_scale)


@dataclass(frozen=True)
class LeastSquares(PointEstimator):
    """Clipped least squares over networks with the S and B of `SpikeSlab`: the paper's (14)."""

    name = "least_squares"
    prior_family = SpikeSlab
    default_prior = SpikeSlab.name
    clips = True
    program_type = LeastSquaresProgram


@dataclass(frozen=True)
class MAP(PointEstimator):
    """A mode of the posterior of the weights, given the noise."""

    name = "map"
    prior_family = Gaussian, Mixture, Relaxed
    default_prior = Mixture.name
    program_type = MapProgram
