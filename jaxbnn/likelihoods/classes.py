"""Two or more classes, as a tree of logistic choices."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core import polya_gamma
from jaxbnn.core.arrays import Rows
from jaxbnn.core.augmentation import Odds, Trial
from jaxbnn.core.likelihood import Fit, Likelihood, Redrawn, Shape
from jaxbnn.core.scaling import Scaling
from jaxbnn.support.options import Positive

SIDES = {"-": -1, "0": 0, "+": 1}


@dataclass(frozen=True)
class Classes(Likelihood):
    """Of two classes, the second has the log odds `scale` · f(x).

    More classes are told apart by a tree of such choices, each with an f of its own.

    Parameters
    ----------
    scale
        The priors suit an f of about unit size, and log odds are often larger.
    splits
        A text for each choice, with a sign for each class: "+" or "-" for its side, or "0" if an
        earlier choice has ruled it out. By default, classes with similar inputs part last.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y > 1, likelihood=jaxbnn.likelihoods.Classes(scale=2))
    """

    scale: Positive = 3.0
    splits: tuple[str, ...] | None = None

    name = "classes"
    is_additive, is_discrete, takes_weights = False, True, True
    row_form, row_variates = Odds, polya_gamma.VARIATES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.splits is not None:
            object.__setattr__(self, "splits", tuple(self.splits))
            if not _is_tree(self.splits):
                raise ValueError(
                    "splits must part all classes, two groups at a time, as ('--+', '-+0') does "
                    f"three. Got {self.splits!r}."
                )

    def suited(self, x: NDArray, y: NDArray, weights: NDArray | None = None) -> Self:
        return replace(self, splits=self.splits or _by_similarity(x, y.astype(int)))

    @property
    def functions(self) -> int:
        return len(self._sides)

    def parts(self, y: NDArray) -> list[tuple[NDArray, NDArray]]:
        return [(1.0 * (own > 0), own != 0) for own in self._sides[:, y.astype(int)]]

    def standardised(self, scaling: Scaling, y: NDArray) -> tuple[Self, Scaling]:
        """Chains see one choice at a time, so all share their compiled code."""
        return replace(self, splits=None), super().standardised(scaling, y)[1]

    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Rows:
        return jax.nn.log_sigmoid((2 * y - 1) * self.scale * f)

    def curvature(self, y: Rows, noise: Array, shape: Shape) -> Array:
        return jnp.full_like(y, self.scale**2 / 4)

    def residuals(self, y: Rows, f: Rows) -> Rows:
        return y - jax.nn.sigmoid(self.scale * f)

    def redraw(self, uniforms: Any, fit: Fit, trial: Trial) -> Redrawn:
        return Redrawn(fit.log_noise, None, 0, Odds(fit.y, 1 - fit.y, 0.0, self.scale))

    def predictive(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> "ClassVariable":
        return ClassVariable(self._log_chances(f, np))

    def mean(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> NDArray:
        """The second class's probability. More classes have one each, along a last axis."""
        return self._chances(f, np)

    def curve(self, f: Rows, noise: Array, shape: Shape) -> Rows:
        return self._chances(f, jnp)

    @property
    def _sides(self) -> NDArray:
        """(choices, classes)"""
        return np.array([[SIDES[sign] for sign in own] for own in self.splits or ["-+"]])

    def _chances(self, f: Any, xp: Any) -> Any:
        chances = xp.exp(self._log_chances(f, xp))
        return chances if self.functions > 1 else chances[..., 1]

    def _log_chances(self, f: Any, xp: Any) -> Any:
        logits, sides = self.scale * (f if self.functions > 1 else f[..., None]), self._sides
        return -sum(xp.logaddexp(0, -sign * logits) @ (1.0 * (sides == sign)) for sign in (-1, 1))


class ClassVariable(NamedTuple):
    """The part of SciPy's random variables that posteriors use. Its values number the classes."""

    log_chances: NDArray  # (..., rows, classes)

    def support(self) -> tuple[int, int]:
        return 0, self.log_chances.shape[-1] - 1

    def logpmf(self, y: NDArray) -> NDArray:
        return self.log_chances[..., np.arange(len(y)), y.astype(int)]

    def cdf(self, y: NDArray) -> NDArray:
        is_counted = np.arange(self.log_chances.shape[-1]) <= y[:, None]
        return np.sum(np.exp(self.log_chances) * is_counted, axis=-1)

    def sample(self, *, rng: np.random.Generator) -> NDArray:
        return np.argmax(self.log_chances + rng.gumbel(size=self.log_chances.shape), axis=-1)


def _by_similarity(x: NDArray, y: NDArray) -> tuple[str, ...]:
    """Ward's clustering of the classes' mean inputs, from the root down."""
    x, count = Scaling.standardising(x, y, None).inputs(x), y.max() + 1
    centres = np.array([x[y == own].mean(axis=0) for own in range(count)])
    # Rounding makes ties fall alike, whatever the rows' order.
    merges = scipy.cluster.hierarchy.linkage(scipy.spatial.distance.pdist(centres.round(9)), "ward")
    groups, splits = list(np.eye(count, dtype=int)), []
    for pair in merges[:, :2].astype(int):
        first, second = sorted((groups[own] for own in pair), key=np.argmax)
        groups.append(first + second)
        splits.append("".join("-0+"[side + 1] for side in second - first))
    return tuple(splits[::-1])


def _is_tree(splits: tuple) -> bool:
    """Whether each split parts a group that the earlier ones have left, until none is."""
    if not all(isinstance(own, str) and len(own) == len(splits) + 1 for own in splits):
        return False
    groups = [set(range(len(splits) + 1))]
    for own in splits:
        sides = [{at for at, sign in enumerate(own) if sign == side} for side in "-+"]
        if set(own) - set(SIDES) or not all(sides) or sides[0] | sides[1] not in groups:
            return False
        groups.remove(sides[0] | sides[1])
        groups += sides
    return bool(splits)
