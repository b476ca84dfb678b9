"""What a fit asks of a model, of its priors and of its samplers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key, Theta
from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork, describe_network
from jaxbnn.core.data import Data
from jaxbnn.core.draws import Draws
from jaxbnn.core.earlier import Earlier
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.network import Network
from jaxbnn.core.program import Program
from jaxbnn.support.options import Options

WHOLE_WEIGHTS = (
    "takes only whole weights, small enough to repeat the rows. Round them, or leave the choice "
    "of model to the defaults."
)


class Prior(Options, ABC):
    """A distribution over networks. It is immutable, and has its arguments as attributes."""

    default_likelihood: ClassVar[str] = "normal"  # What "auto" stands for if the noise is learned.

    @classmethod
    def by_name(cls, rows: int, inputs: int, network: Any, sampler: "Sampler") -> Self:
        """The values that the prior's name stands for in this fit."""
        return cls()

    def complete(self, rows: int, inputs: int, network: Any) -> tuple[Self, AnyNetwork | None]:
        """The prior and its network, with whatever was left open chosen for these data."""
        if isinstance(network, CustomNetwork):
            raise ValueError(
                f"The {self.name} prior needs the layers of a jaxbnn.Network. "
                "With a CustomNetwork choose from: auto, gaussian, mixture, relaxed, horseshoe."
            )
        if network is not None:
            raise ValueError(f"The {self.name} prior sizes its own network. Leave network out.")
        return self, None

    def with_levels(self, counts: list[int]) -> tuple[Self, tuple[int, ...]]:
        """For columns with too many levels for an indicator each: how many effects each gets."""
        return self, ()

    def as_released(self, rows: int) -> Self:
        """The options with which a checkpoint from 0.1.0 continues."""
        return self

    @abstractmethod
    def sample(self, rng_key: Key, network: Network) -> Theta:
        """Draw a `theta` for `network`."""


class Sampler(Options, ABC):
    """A sampler's options, for `fit`."""

    default_warmup: ClassVar[int]
    prior_family: ClassVar[type | tuple[type, ...]]
    default_prior: ClassVar[type[Prior]]  # What the prior "auto" stands for under this sampler.
    # What it returns. For a point, chains are restarts.
    kind: ClassVar[Literal["posterior", "approximate", "point"]] = "posterior"
    moves_masks: ClassVar[bool] = False  # Whether it can choose the weights outside a narrow spike.
    clips: ClassVar[bool] = False  # Whether a network that is chosen for it has a `clip`.

    def accepts(self, likelihood: Likelihood) -> bool:
        """Gross errors need a warm-up that sets them apart, or they would mislead its start."""
        return not likelihood.has_gross_errors

    def complete(self, settings: "Settings") -> Self:
        """The sampler with whatever was left open chosen for this fit."""
        return self

    def as_released(self) -> Self:
        """The options with which a checkpoint from 0.1.0 continues."""
        return self

    def warmup(self, rows: int, inputs: int, likelihood: Likelihood) -> int:
        """Its length, unless one is given."""
        return self.default_warmup

    def batch_size(self, rows: int, requested: int | None) -> int:
        """The number of rows that each step sees: all of them, unless overridden."""
        if requested is not None and requested < rows:
            raise ValueError(
                f"{self.name} reads all {rows} rows at every step, so batch_size={requested} "
                "cannot apply. Leave batch_size out: only the gradient samplers have minibatches."
            )
        return rows

    def accelerator_batch(self, rows: int) -> int:
        """The default there."""
        return self.batch_size(rows, None)

    @abstractmethod
    def program(self, density: Any, batch_size: int) -> Program:
        """Bind the sampler to its model's `density`."""


@dataclass(frozen=True)
class Settings:
    """A fit's options, with every default filled in."""

    rows: int
    inputs: int
    network: Any  # A Network, a CustomNetwork, or None if the prior makes its own.
    prior: Any  # A Prior of the model, and
    sampler: Any  # one of its Samplers.
    likelihood: Likelihood
    noise: float | None
    standardize: bool
    chains: int
    draws: int
    warmup: int
    batch_size: int
    fills_voids: bool = True  # A checkpoint from 0.1.0 keeps its draws as they were.
    mc_error: float | None = None  # Like more draws, it only lengthens a run.
    start: str | None = None  # A digest of the earlier draws at which the chains begin.
    for_accelerator: bool = False  # Whether the defaults were chosen for one.
    # If rows have weights that are not repeats: their mean, rounded up to a power of 2.
    weight: float | None = None
    levels: tuple[int, ...] = ()  # See `Prior.with_levels`.

    @property
    def learns_noise(self) -> bool:
        return self.noise is None and self.likelihood.is_additive

    @property
    def counted_rows(self) -> int:
        """Fewer than `rows` if their weights are small."""
        return math.ceil(self.rows * min(self.weight or 1, 1))

    def describe(self) -> dict[str, Any]:
        """As plain JSON values. The keys are part of every stored format."""
        return {
            "rows": self.rows,
            "inputs": self.inputs,
            "network": self.network and describe_network(self.network),
            "prior": self.prior.describe(),
            "sampler": self.sampler.describe(),
            "likelihood": self.likelihood.describe(),
            "noise": self.noise,
            "standardize": self.standardize,
            "chains": self.chains,
            "draws": self.draws,
            "warmup": self.warmup,
            "batch_size": self.batch_size,
        } | {name: own for name in ("mc_error", "start", "weight") if (own := getattr(self, name))}


def identity(described: dict[str, Any]) -> dict[str, Any]:
    """Settings as checkpoints and sweep cells know them: no likelihood means the normal one."""
    return {key: own for key, own in described.items() if own != {"name": "normal"}}


class Memory(NamedTuple):
    """In bytes. All but the draw grow with the rows."""

    draw: float
    table: float
    waiting_chain: float
    running_chain: float
    rounds: int = 1  # Of `draws` draws, that a run may make.


class Model(ABC):
    """All that other packages know of a model. `jaxbnn.models` lists them."""

    priors: ClassVar[tuple[type[Prior], ...]]
    samplers: ClassVar[tuple[type[Sampler], ...]]  # "auto" is the first that suits the prior.
    draws: ClassVar[type[Draws]]

    @abstractmethod
    def density(self, settings: Settings) -> Any:
        """The posterior in the form that the model's samplers take."""

    @abstractmethod
    def memory(self, settings: Settings) -> Memory: ...

    @abstractmethod
    def collect(self, settings: Settings, parameters: Any) -> Draws:
        """Turn the program's recorded parameters, stacked to (chains, draws), into networks."""

    def program(self, settings: Settings) -> Program:
        return settings.sampler.program(self.density(settings), settings.batch_size)

    def can_continue(self, settings: Settings, draws: Draws) -> bool:
        """Whether chains can start at these draws of an earlier fit."""
        return False

    def continued(self, settings: Settings, earlier: Earlier, data: Data) -> tuple[Program, Any]:
        """If they can: a program with a shorter warm-up, and its chains' origins."""
        raise NotImplementedError

    def beyond_rows(self, rng: np.random.Generator, draws: Draws, x: NDArray) -> Draws:
        """Add any parts of f that no row of `x` touches, and that so follow their prior."""
        return draws

    def momenta(self, settings: Settings) -> int:
        """About how many the statistic `temperature` is averaged over, if there is one."""
        return 0

    def diagnose(self, statistics: dict[str, NDArray]) -> tuple[dict[str, float], list[str]]:
        """Further figures and warnings, from the program's (chains, draws) statistics."""
        return {}, []
