"""The options of the samplers and estimators of weights."""

from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Annotated, Any, ClassVar, Self

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import WHOLE_WEIGHTS, Sampler, Settings
from jaxbnn.core.program import Program
from jaxbnn.core.rows import LANES
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.mcmc import coin_sghmc, sghmc, sgld
from jaxbnn.models.weights.prior.base import ContinuousPrior, WeightPrior
from jaxbnn.models.weights.prior.gaussian import Gaussian
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.prior.shrinkage import Mixture, Relaxed
from jaxbnn.models.weights.prior.spike_slab import SpikeSlab
from jaxbnn.models.weights.program.descent import DescentProgram, LeastSquaresProgram, MapProgram
from jaxbnn.models.weights.program.horseshoe import HorseshoeProgram
from jaxbnn.models.weights.program.langevin import LangevinProgram
from jaxbnn.models.weights.program.mclmc import MclmcProgram
from jaxbnn.models.weights.program.nuts import NutsProgram
from jaxbnn.models.weights.program.svi import SviProgram
from jaxbnn.models.weights.program.units import UnitProgram
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.units import sweep as units
from jaxbnn.models.weights.warmup.start import STEPS, Start
from jaxbnn.support.checks import look_up
from jaxbnn.support.options import Count, Positive, Share, whole

FLOAT64_DIGITS = 290
ADAM_BATCH = 512
LONGEST_FOR_UNITS = 4096
STARTS = "auto", "adam", "atoms", "units"
StartName = Annotated[str, lambda name, value: look_up(name, value, {own: own for own in STARTS})]


def _with_start(sampler: Any, settings: Settings, has_units: bool = False) -> Any:
    if settings.prior.idle_digits(settings.network) > FLOAT64_DIGITS:
        raise ValueError(
            f"Weights from so wide a slab would overflow in {settings.network.depth} layers, even "
            "in float64. Lower the bound or the depth."
        )
    start = Start.chosen(sampler.start, sampler.start_steps, settings, has_units)
    return replace(sampler, start=start.kind, start_steps=start.steps)


@dataclass(frozen=True)
class StochasticGradient(Sampler):
    """The options that SGHMC and SGLD share. `CoinSGHMC` describes them."""

    thin: Count = 50
    start_steps: Count | None = None
    step_scale: Positive = 1.0
    start: StartName = "auto"
    unit_steps: Annotated[int, whole(0)] | None = None
    most_rounds: Count | None = None

    default_warmup = 5000
    prior_family, default_prior = WeightPrior, Mixture
    moves_masks = True
    kernel: ClassVar[ModuleType]

    def complete(self, settings: Settings) -> Self:
        rows, is_one = settings.rows, settings.inputs == 1
        is_suited = units.suits(settings.network, settings.prior, settings.likelihood, rows)
        is_suited &= not settings.weight
        if not is_suited and self.unit_steps:
            raise ValueError(
                "Unit moves need spike_slab, adaptive, layered, or a mixture or relaxed prior "
                f"with a very narrow spike; two unclipped layers of at most {units.WIDEST} units; "
                "and the normal likelihood, with no weights but repeats. Leave unit_steps out."
            )
        # With several inputs a step reads all rows, which only a short table can afford.
        steps = self.unit_steps
        if steps is None:
            steps = is_suited * (64 if is_one else 16 * (rows <= LONGEST_FOR_UNITS))
        if not steps:
            if self.most_rounds not in (None, 1):
                raise ValueError("Only a fit with unit moves adds rounds. Leave most_rounds out.")
            return _with_start(replace(self, unit_steps=0, most_rounds=None), settings)
        own = replace(self, unit_steps=steps, most_rounds=self.most_rounds or (6 if is_one else 1))
        return _with_start(own, settings, has_units=True)

    def as_released(self) -> Self:
        return replace(self, unit_steps=0)

    def describe(self) -> dict[str, Any]:
        """Stored fits from before the unit moves have neither key."""
        left_out = ("unit_steps", "most_rounds") * (self.unit_steps == 0)
        return {key: own for key, own in super().describe().items() if key not in left_out}

    def batch_size(self, rows: int, requested: int | None) -> int:
        if requested is not None:
            return min(rows, requested)
        return rows if rows <= 384 else 256 if rows <= 4096 else 512

    def program(self, density: WeightDensity, batch_size: int) -> Program:
        kind: Any = HorseshoeProgram if isinstance(density.prior, Horseshoe) else LangevinProgram
        if self.unit_steps:
            kind = partial(
                UnitProgram, unit_steps=self.unit_steps, most_rounds=self.most_rounds or 1
            )
        return kind(
            self.kernel,
            replace(density, alignment=LANES),
            batch_size,
            self.thin,
            Start(self.start, self.start_steps or STEPS),
            self.step_scale,
            is_steep=self.start == "atoms" or density.prior.is_sparse,
        )


@dataclass(frozen=True)
class CoinSGHMC(StochasticGradient):
    """SGHMC with coin flips for noise: the default for every prior on weights.

    It reads minibatches, and Metropolis moves on all rows carry weights across a narrow spike. Its
    gradient steps have no Metropolis correction, and make a variance up to about 8% too large.
    `warmup` counts gradients, 5000 by default. A minibatch has all rows up to 384, then 256, and
    512 above 4096 rows.

    Parameters
    ----------
    thin
        Gradients between kept draws. `CoinSGHMC` takes them 25 at a time, and `SGHMC` five. With
        unit moves on one input, they come before every fourth draw at most.
    start_steps
        Steps of the start: by default 2000, or with one input 8000 of atoms or 16,000 of units.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    start
        "units" runs unit moves, from empty and overfull networks in turn. "atoms" writes a draw of
        that prior into the network, and "adam" optimises random weights. "auto" takes "units" if
        there are such moves and one input, or else "atoms" if the network can hold steep ramps.
    unit_steps
        Moves on whole units between draws, for a sparse prior on two hidden layers under the normal
        likelihood. By default 64 with one input, and with several 16 up to 4096 rows. 0 makes none.
        They are rounded up to a multiple of 16.
    most_rounds
        With unit moves, rounds of `draws` draws are added until the chains have mixed, up to this
        many. By default 6 with one input, and 1 with several.

    Examples
    --------
    >>> sampler = jaxbnn.samplers.CoinSGHMC(step_scale=0.5, start="adam")
    >>> posterior = jaxbnn.fit(x, y, prior="mixture", sampler=sampler)
    """

    name = "coin_sghmc"
    kernel: ClassVar[ModuleType] = coin_sghmc


@dataclass(frozen=True)
class SGHMC(StochasticGradient):
    """Stochastic-gradient Hamiltonian Monte Carlo, on BlackJAX's diffusion.

    It is the slower reference for `CoinSGHMC`, and has the same parameters.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.SGHMC(thin=100))
    """

    name = "sghmc"
    kernel: ClassVar[ModuleType] = sghmc


@dataclass(frozen=True)
class SGLD(StochasticGradient):
    """Stochastic-gradient Langevin dynamics, with the parameters of `CoinSGHMC`.

    It mixes far more slowly than SGHMC, and is there for comparison.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.SGLD(thin=500))
    """

    name = "sgld"
    kernel: ClassVar[ModuleType] = sgld


@dataclass(frozen=True)
class MCLMC(Sampler):
    """BlackJAX's microcanonical sampler, tuned by its rules. Every step reads all rows.

    It suits about a hundred noisy rows, under the priors that `NUTS` takes. It has no Metropolis
    correction, and where the noise is small its tuned step is too long: the fit warns if the
    statistic `energy_error` is above 100. `warmup` counts steps, 6000 by default.

    Parameters
    ----------
    thin
        Steps between kept draws. Each takes two gradients.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior="gaussian", sampler=jaxbnn.samplers.MCLMC(thin=20))
    """

    thin: Count = 50
    step_scale: Positive = 1.0

    name = "mclmc"
    default_warmup = 6000
    prior_family, default_prior = ContinuousPrior, Mixture

    def program(self, density: WeightDensity, batch_size: int) -> Program:
        return MclmcProgram(density, self.thin, self.step_scale)


@dataclass(frozen=True)
class NUTS(Sampler):
    """BlackJAX's No-U-Turn sampler with window adaptation. Every step reads all rows.

    It has no step-size bias, and suits small problems under `Gaussian`, `Mixture`, `Relaxed` or
    `Horseshoe`. It does not cross a narrow spike. `warmup` counts trajectories, 500 by default.

    Parameters
    ----------
    target_acceptance
        The acceptance rate that the step size is tuned for.
    max_doublings
        A draw takes at most 2**max_doublings gradients.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.NUTS(0.9, max_doublings=7))
    """

    target_acceptance: Share = 0.8
    max_doublings: Annotated[int, whole(1, 20)] = 10

    name = "nuts"
    default_warmup = 500
    prior_family, default_prior = ContinuousPrior, Mixture

    def program(self, density: WeightDensity, batch_size: int) -> Program:
        return NutsProgram(density, self.target_acceptance, self.max_doublings)


@dataclass(frozen=True)
class SVI(Sampler):
    """Independent normal weights, fitted by NumPyro. The draws only approximate the posterior.

    Each chain is a fit of its own, of `warmup` steps of Adam (10,000 by default) on at most 512
    rows each. It takes `Gaussian`, `Mixture` and `Relaxed`, and finds neither a narrow spike nor a
    jump. The statistic `elbo` is on the standardised scale.

    Parameters
    ----------
    step_scale
        Multiplies the learning rates.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.SVI(step_scale=0.5))
    """

    step_scale: Positive = 1.0

    name = "svi"
    kind = "approximate"
    default_warmup = 10_000
    prior_family = Gaussian, Mixture, Relaxed
    default_prior = Mixture

    def complete(self, settings: Settings) -> Self:
        if settings.prior.is_sparse:
            raise ValueError(
                "svi follows gradients, which never find so narrow a spike, so it would fit the "
                "slab alone. Widen the spike, or use sampler='auto'."
            )
        return self

    def batch_size(self, rows: int, requested: int | None) -> int:
        return min(rows, requested or ADAM_BATCH)

    def program(self, density: WeightDensity, batch_size: int) -> Program:
        return SviProgram(density, batch_size, self.step_scale)


@dataclass(frozen=True)
class PointEstimator(Sampler):
    """The options that the point estimates share. `LeastSquares` describes them."""

    start: StartName = "auto"
    start_steps: Count | None = None
    step_scale: Positive = 1.0

    kind = "point"
    default_warmup = 5000
    moves_masks = True
    program_type: ClassVar[type[DescentProgram]]

    def complete(self, settings: Settings) -> Self:
        if settings.weight:
            raise ValueError(f"{self.name} {WHOLE_WEIGHTS}")
        return _with_start(self, settings)

    def accepts(self, likelihood: Likelihood) -> bool:
        return isinstance(likelihood, Normal)

    def batch_size(self, rows: int, requested: int | None) -> int:
        return min(rows, requested or (rows if rows <= 2 * ADAM_BATCH else ADAM_BATCH))

    def program(self, density: WeightDensity, batch_size: int) -> Program:
        start = Start(self.start, self.start_steps or STEPS)
        return self.program_type(density, batch_size, start, self.step_scale)


@dataclass(frozen=True)
class LeastSquares(PointEstimator):
    """Clipped least squares over networks with the S and B of `SpikeSlab`: the paper's (14).

    Each of `chains` restarts begins as a chain of `CoinSGHMC` would, and takes `warmup` steps of
    Adam, 5000 by default. The best is the estimate, a local minimum. A learned noise stays at its
    start. Unless `fit` is given a `network`, f is clipped at the size of the largest target.

    Parameters
    ----------
    start, start_steps
        As for `CoinSGHMC`.
    step_scale
        Multiplies the learning rate.

    Examples
    --------
    >>> estimate = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.LeastSquares(start="adam"))
    >>> estimate.summary().kind
    'point'
    """

    name = "least_squares"
    prior_family = SpikeSlab
    default_prior = SpikeSlab
    clips = True
    program_type = LeastSquaresProgram


@dataclass(frozen=True)
class MAP(PointEstimator):
    """A mode of the posterior of the weights, given the noise.

    It is found as `LeastSquares` is, with the same parameters, under `Gaussian`, `Mixture` or
    `Relaxed`. A narrow spike counts by its probability, as a point mass at zero.

    Examples
    --------
    >>> estimate = jaxbnn.fit(x, y, sampler=jaxbnn.samplers.MAP(start="adam"))
    """

    name = "map"
    prior_family = Gaussian, Mixture, Relaxed
    default_prior = Mixture
    program_type = MapProgram
