"""The options of the point estimates: least squares and MAP."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.model import Sampler
from jaxbnn.core.program import Program
from jaxbnn.models.weights.prior.base import Prior, WeightPrior
from jaxbnn.models.weights.prior.gaussian import Gaussian
from jaxbnn.models.weights.prior.mixture import Mixture
from jaxbnn.models.weights.prior.relaxed import Relaxed
from jaxbnn.models.weights.prior.spike_slab import SpikeSlab
from jaxbnn.models.weights.program.descent import DescentProgram, LeastSquaresProgram, MapProgram
from jaxbnn.models.weights.sampler import CoinSGHMC
from jaxbnn.models.weights.state import Model
from jaxbnn.support.checks import number_between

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
