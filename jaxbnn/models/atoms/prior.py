"""A prior on a sum of ramps, each a small ReLU subnetwork."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key
from jaxbnn.core.draws import SLOTS_AT_ONCE
from jaxbnn.core.model import Prior
from jaxbnn.core.network import Network
from jaxbnn.core.noise import NOISE_FLOOR
from jaxbnn.models.atoms import ramps
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.atoms.tilt import TERMS, Bins
from jaxbnn.models.quantiles import Quantiles, without_data
from jaxbnn.support.checks import number_between
from jaxbnn.support.options import Positive, Share, between, whole

# Each hyperparameter is a function of one uniform mark.
HYPER_MARKS = 4
AMPLITUDE, DECAY, CUTOFF, CORRELATION = range(HYPER_MARKS)
AMPLITUDES = 1e-4, 1.0  # Over `largest_scale`.
STEEPEST_DECAY = 3.0
CUTOFFS = 2.0, 32.0

_place_all = jax.jit(jax.vmap(ramps.place, (0, None)))


@dataclass(frozen=True)
class Atoms(Prior):
    """f is a constant plus N weighted ramps, with N and the kinds of ramp learned.

    A relative of Theorem 2's prior, with no theorem of its own. Each ramp has a log-uniform
    width and a normal weight of log-uniform scale. Bands of width and of scale cut these into
    kinds, and each kind has its own Poisson rate, with a gamma prior. With one input, f also has
    a smooth background of learned size, and the weights have a learned correlation.

    Parameters
    ----------
    expected_atoms
        The prior mean of N.
    persistence
        The tail of N falls like persistence**N. Near 0, N is Poisson and no kind is favoured.
    smallest_scale, largest_scale
        The range of a weight's standard deviation. The constant has the largest.
    width_bands, scale_bands
        How finely kinds are told apart.
    smooth_terms
        The highest degree of the background's polynomials. 0 leaves the background out.
    largest_correlation
        The weights' correlation is uniform up to this. 0 makes them independent.
    """

    expected_atoms: Annotated[float, between(0, 1e4)] = 12.0
    persistence: Share = 0.9
    smallest_scale: Positive = 0.03
    largest_scale: Positive = 3.0
    width_bands: Annotated[int, whole(1, 64)] = 8
    scale_bands: Annotated[int, whole(1, 64)] = 3
    smooth_terms: Annotated[int, whole(0, 64)] = 16
    largest_correlation: float = 0.9

    name = "atoms"
    default_likelihood = "robust"

    def __post_init__(self) -> None:
        super().__post_init__()
        correlation = self.largest_correlation
        if correlation != 0:
            correlation = number_between("largest_correlation", correlation, 0, 1)
        object.__setattr__(self, "largest_correlation", float(correlation))
        if self.smallest_scale > self.largest_scale:
            raise ValueError(
                f"smallest_scale ({self.smallest_scale:g}) exceeds largest_scale "
                f"({self.largest_scale:g}). Swap them."
            )

    @property
    def kinds(self) -> int:
        return self.width_bands * self.scale_bands

    @property
    def concentration(self) -> float:
        """The shape of the gamma prior on the total rate."""
        return self.expected_atoms * (1 - self.persistence) / self.persistence

    def log_scales(self, scale_marks: Array) -> Array:
        span = math.log(self.largest_scale / self.smallest_scale)
        return math.log(self.smallest_scale) + span * scale_marks

    def terms(self, inputs: int) -> int:
        """How many polynomials the background has."""
        return self.smooth_terms if inputs == 1 else 0

    def log_term_scales(self, hyper: Array, terms: int) -> Array:
        """The scale of degree k is amplitude · k^-decay · exp(-(k / cutoff)⁴)."""
        degrees = np.arange(1, terms + 1)
        log_amplitude = math.log(self.largest_scale) + _log_between(hyper[AMPLITUDE], *AMPLITUDES)
        decay = STEEPEST_DECAY * hyper[DECAY]
        cutoff = jnp.exp(_log_between(hyper[CUTOFF], *CUTOFFS))
        # The limit keeps the reciprocal of a variance finite.
        return log_amplitude - decay * np.log(degrees) - jnp.minimum((degrees / cutoff) ** 4, 30)

    def correlation(self, hyper: Array, inputs: int) -> Array | float:
        """The correlation of any two atoms' weights."""
        return self.largest_correlation * hyper[CORRELATION] if inputs == 1 else 0.0

    def bands(self, widths: Array, scales: Array) -> tuple[Array, Array]:
        """The kind that marks of width and of scale belong to."""
        return (widths * self.width_bands).astype(int), (scales * self.scale_bands).astype(int)

    def counts(self, marks: Array, active: Array) -> Array:
        """The (width bands, scale bands) numbers of active atoms."""
        width_band, scale_band = self.bands(marks[:, ramps.WIDTH], marks[:, ramps.SCALE])
        kinds = np.arange(self.kinds).reshape(self.width_bands, self.scale_bands, 1)
        return jnp.sum((width_band * self.scale_bands + scale_band == kinds) & active, axis=-1)

    def log_density_of_another(self, relatives: Array) -> Array:
        """What one more atom adds to a set's log density, against a unit Poisson process."""
        return jnp.log(self.persistence * (self.concentration + self.kinds * relatives))

    def sample_marks(self, rng: np.random.Generator, inputs: int) -> np.ndarray:
        """Draw the (N, marks) of a set of atoms."""
        counts = rng.negative_binomial(
            self.concentration / self.kinds, 1 - self.persistence, self.kinds
        )
        bands = np.divmod(np.repeat(np.arange(self.kinds), counts), self.scale_bands)
        marks = rng.uniform(size=(counts.sum(), ramps.mark_count(inputs)))
        marks[:, ramps.WIDTH] = (bands[0] + marks[:, ramps.WIDTH]) / self.width_bands
        marks[:, ramps.SCALE] = (bands[1] + marks[:, ramps.SCALE]) / self.scale_bands
        return marks

    def simulate(self, rng: np.random.Generator, x: NDArray) -> AtomDraws:
        """One draw for these training inputs, with the noise of targets whose spread is 1."""
        inputs = x.shape[1]
        marks: Any = self.sample_marks(rng, inputs)
        hyper: Any = rng.uniform(size=HYPER_MARKS)
        correlation = self.correlation(hyper, inputs)
        whitened = rng.normal(
            math.sqrt(correlation) * rng.normal(), math.sqrt(1 - correlation), len(marks)
        )
        weights = whitened * np.exp(self.log_scales(marks[:, ramps.SCALE]))
        spare = 0, SLOTS_AT_ONCE - len(marks) % SLOTS_AT_ONCE  # Draws then share compiled code.
        with jax.enable_x64():
            background = Background.of(x, np.zeros(len(x)), terms := self.terms(inputs))
            parts = background.added_to(
                jnp.asarray(rng.normal(0, self.largest_scale)),
                jnp.pad(weights, spare),
                _place_all(np.pad(marks, (spare, (0, 0))), Quantiles.of(x)),
                jnp.asarray(rng.normal(0, np.exp(self.log_term_scales(hyper, terms)))),
            )
            if inputs == 1:
                bins, noise = Bins.of(x[:, 0]), NOISE_FLOOR + abs(rng.normal())
                tilts = bins.tilts(bins.from_standard(jnp.asarray(rng.normal(size=1 + TERMS))))
                parts += bins.edges, noise * jnp.exp(tilts)  # type: ignore[assignment]
        return AtomDraws.packed(
            inputs, *jax.tree.map(lambda own: np.asarray(own)[None, None], parts)
        )

    def sample(self, rng_key: Key, network: Network) -> Array:
        """Draw a `theta`, as for 1024 rows spread evenly over [0, 1]. This cannot be traced."""
        draws = self.simulate(*without_data(rng_key, network.inputs))
        if network.depth != 2 or network.width < draws.network.width:
            raise ValueError(
                f"This draw has {draws.network.width} ramps, so it needs a network of depth 2 and "
                f"at least that width, got depth {network.depth} and width {network.width}."
            )
        return jnp.asarray(draws.with_slots(network.width).theta[0, 0])


def _log_between(mark: Array, low: float, high: float) -> Array:
    return math.log(low) + mark * math.log(high / low)
