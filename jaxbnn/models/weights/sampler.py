"""The options of SGHMC and SGLD."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import ClassVar, Self

from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork
from jaxbnn.core.model import Sampler
from jaxbnn.core.program import Program
from jaxbnn.mcmc import coin_sghmc, sghmc, sgld
from jaxbnn.models.weights.prior.base import Prior, WeightPrior
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.program.horseshoe import HorseshoeProgram
from jaxbnn.models.weights.program.langevin import LangevinProgram
from jaxbnn.models.weights.state import Model
from jaxbnn.models.weights.warmup.embedding import most_ramps
from jaxbnn.support.checks import look_up, number_between, whole_number

ALIGNMENT = 64  # XLA's CPU loops over an odd length are scalar: noise then costs 4 times more.
START_STEPS = 2000
# With one input a step is cheap, and chains never repair a jump that the start has misplaced.
ONE_INPUT_ATOM_STEPS = 8000
FLOAT64_DIGITS = 290
LEAST_RAMPS = 3  # With room for fewer, a search for jumps is not worth compiling.


@dataclass(frozen=True)
class StochasticGradient(Sampler):
    """Options of SGHMC and SGLD.

    Parameters
    ----------
    thin
        Gradient steps between kept draws. CoinSGHMC takes them 25 at a time, and SGHMC five.
    start_steps
        Steps of the start: by default 2000, or 8000 from atoms of one input.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    start
        "adam" optimises random weights, and "atoms" writes a draw of that prior into the
        network. "auto" takes "atoms" if the prior and the network can hold steep ramps.
    """

    thin: int = 50
    start_steps: int | None = None
    step_scale: float = 1.0
    start: str = "auto"

    default_warmup = 5000
    moves_masks = True
    kernel: ClassVar[ModuleType]

    def __post_init__(self) -> None:
        for name in ("thin",) if self.start_steps is None else ("thin", "start_steps"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        starts = {name: name for name in ("auto", "adam", "atoms")}
        object.__setattr__(self, "start", look_up("start", self.start, starts))
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    def complete(self, rows: int, inputs: int, prior: Prior, network: AnyNetwork | None) -> Self:
        assert isinstance(prior, WeightPrior) and network is not None
        if isinstance(network, CustomNetwork):
            if self.start == "atoms":
                raise ValueError(
                    "start='atoms' writes ramps into the layers of a jaxbnn.Network, so it cannot "
                    "start a CustomNetwork. Use start='adam'."
                )
            return replace(self, start="adam", start_steps=self.start_steps or START_STEPS)
        if prior.idle_digits(network) > FLOAT64_DIGITS:
            raise ValueError(
                f"Weights from so wide a slab would overflow in {network.depth} layers, even in "
                "float64. Lower the bound or the depth."
            )
        start, ramps = self.start, most_ramps(network, prior)
        if start == "auto":
            is_suited = prior.suits_ramps(network.inputs) and ramps >= LEAST_RAMPS
            start = "atoms" if is_suited else "adam"
        if start == "atoms" and ramps == 0:
            raise ValueError(
                "start='atoms' needs room for a ramp: two hidden layers of two units, and about "
                "eight weights outside the spike. Use start='adam'."
            )
        steps = ONE_INPUT_ATOM_STEPS if (start, inputs) == ("atoms", 1) else START_STEPS
        return replace(self, start=start, start_steps=self.start_steps or steps)

    def batch_size(self, rows: int, requested: int | None) -> int:
        if requested is not None:
            return min(rows, requested)
        return rows if rows <= 384 else 256 if rows <= 4096 else 512

    def program(self, model: Model, batch_size: int) -> Program:
        kind = HorseshoeProgram if isinstance(model.prior, Horseshoe) else LangevinProgram
        return kind(
            self.kernel,
            replace(model, alignment=ALIGNMENT),
            batch_size,
            self.thin,
            None if self.start == "atoms" else self.start_steps or START_STEPS,
            self.step_scale,
            is_steep=self.start == "atoms" or model.prior.is_sparse,
        )


@dataclass(frozen=True)
class CoinSGHMC(StochasticGradient):
    """SGHMC with coin flips for noise. It is the faster of the two."""

    name = "coin_sghmc"
    kernel: ClassVar[ModuleType] = coin_sghmc


@dataclass(frozen=True)
class SGHMC(StochasticGradient):
    """Stochastic-gradient Hamiltonian Monte Carlo, on BlackJAX's diffusion."""

    name = "sghmc"
    kernel: ClassVar[ModuleType] = sghmc


@dataclass(frozen=True)
class SGLD(StochasticGradient):
    """Stochastic-gradient Langevin dynamics. It mixes far more slowly than SGHMC."""

    name = "sgld"
    kernel: ClassVar[ModuleType] = sgld
