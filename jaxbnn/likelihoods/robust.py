"""The default likelihood: a mixture of normals, with gross errors apart, and perhaps limits."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.augmentation import Augmented, Trial
from jaxbnn.core.likelihood import Fit, Likelihood, Normals, Redrawn, Shape
from jaxbnn.core.noise import log_noise_prior
from jaxbnn.core.scaling import Scaling
from jaxbnn.core.variates import along_each, choose_by_log
from jaxbnn.likelihoods.normal_mixture import NormalMixture
from jaxbnn.support.checks import number_between

NORMALS = 4
SURPRISE, GROSS, LEFT_OUT = range(NORMALS, NORMALS + 3)  # The labels after theirs.
# The shape holds standard normal numbers: for five shares, and then for these.
SKEW, RATIO, SURPRISE_MEAN, SURPRISE_WIDTH, UNIT = range(5, 10)
LOGITS, LOGIT_SPREADS = np.array([-5.0, -3, -3, -7, -4]), np.array([2.5, 3, 3, 4, 2.5])
# A tail thins out steadily, so a far cluster with nothing before it is left to the gross errors.
MOST_BEYOND = 0.5  # Of the rows in a wide normal or beyond it, the share beyond it.
LARGEST_SKEW, RATIOS = 3.0, (2.0, 6.0)
# In the targets' spread.
FARTHEST_SURPRISE, SURPRISE_WIDTHS, GROSS_SCALE = 3.0, (0.2, 2.0), 10.0
MOST_TIES = 0.05  # The chance that two targets are equal, above which they count as discrete.
PILE_NEIGHBOURS = 8  # A limit is no further from the next value than this many more reach.


class Components(NamedTuple):
    """The first three are (labels, ...) for sound rows: the normals, then a surprised row's."""

    weights: Any
    means: Any  # These and the widths are in units of the noise.
    widths: Any
    surprise_mean: Any  # This and their width are in y's units.
    surprise_width: Any
    gross: Any  # The share of all rows.

    @property
    def offset(self) -> Any:
        """What every row gives up, so that the surprises have no mean."""
        return self.weights[SURPRISE] * self.surprise_mean

    def of_errors(self, noise: Any, xp: Any) -> tuple[Any, Any]:
        """The means and widths of y - f."""
        means, widths = noise * self.means - self.offset, noise * self.widths
        return (
            xp.concatenate([means[:-1], means[-1:] + self.surprise_mean]),
            xp.concatenate([widths[:-1], xp.hypot(widths[-1:], self.surprise_width)]),
        )

    @property
    def log_shares(self) -> Array:
        """Of each label. It is finite at 0, where an option has ruled one out."""
        shares = jnp.append(self.weights * (1 - self.gross), self.gross)
        return jnp.where(shares > 0, jnp.log(jnp.where(shares > 0, shares, 1)), -1e30)


@dataclass(frozen=True)
class Robust(Likelihood):
    """y = f(x) + noise whose tails and skew are learned, except in rows that are gross errors.

    The noise has mean 0. It mixes four normals, each two to six times as wide as the last and
    shifted in proportion. A share of the rows adds a *surprise*, about as large as y's own spread
    however small the noise. A gross error is unrelated to x, and plays no part in predictions.

    Parameters
    ----------
    floor
        If given, y is the larger of this and f(x) + noise. The names "auto" and "robust" take 0
        if no target is negative, or the least target if the rows pile up there.
    most_wide
        The largest share of the noise that lies in the three wider normals, or in surprises.
    most_gross
        The largest expected share of gross errors.
    ceiling
        If given, y is cut off above this. Those names take the greatest target if the rows pile up
        there.

    Examples
    --------
    >>> likelihood = jaxbnn.likelihoods.Robust(floor=None)  # A negative y stays possible.
    >>> jaxbnn.fit(x, y, likelihood=likelihood).outliers().shape == y.shape
    True
    """

    floor: float | None = None
    most_wide: float = 0.45
    most_gross: float = 0.1
    ceiling: float | None = None

    name = "robust"
    unsaid = (("ceiling", None),)
    shape_size = UNIT
    row_variates = 3

    def __post_init__(self) -> None:
        for name in ("most_wide", "most_gross"):
            share = getattr(self, name)
            object.__setattr__(self, name, float(share and number_between(name, share, 0, 1)))
        if self.floor is not None:
            object.__setattr__(self, "floor", number_between("floor", self.floor, -math.inf))
        if self.ceiling is not None:
            ceiling = number_between("ceiling", self.ceiling, self.limits[0])
            object.__setattr__(self, "ceiling", ceiling)

    @classmethod
    def by_name(cls, x: NDArray, y: NDArray, is_usual: NDArray) -> Self:
        values, counts = np.unique(y, return_counts=True)
        floor = values[0] if _piles_up(x, y, values, counts) else 0.0 if values[0] >= 0 else None
        ceiling = values[-1] if _piles_up(x, y, values[::-1], counts[::-1]) else None
        counts = counts[(values != floor) & (values != ceiling)].astype(float)
        if counts @ (counts - 1) <= MOST_TIES * counts.sum() * (counts.sum() - 1):
            return cls(floor, ceiling=ceiling)
        # A narrow normal would sit on the commonest value, and f would give up on the others.
        return cls(floor, 0, 0 if is_usual.all() else cls.most_gross, ceiling)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.floor, self.ceiling
        return -math.inf if low is None else low, math.inf if high is None else high

    def standardised(self, scaling: Scaling, y: NDArray) -> tuple[Self, Scaling]:
        """A limit that no row reaches is idle. A floor is made whole, to share compiled code."""
        (low, high), floor, ceiling = self.limits, None, None
        if len(beyond := np.flatnonzero((y < low) | (y > high))):
            value = y[beyond[0]]
            where = ("below", "floor", low) if value < low else ("above", "ceiling", high)
            raise ValueError(
                "y has {:g} at position {}, {} the likelihood's {} of {:g}. Correct it, or move "
                "that limit.".format(value, beyond[0], *where)
            )
        if y.min() == low:
            floor = float(scaling.targets(np.array(low)))
            if scaling.y_centre != 0:
                floor = float(np.round(floor))
                scaling = replace(scaling, y_centre=np.asarray(low - floor * scaling.y_scale))
        if y.max() == high:
            ceiling = float(scaling.targets(np.array(high)))
        return replace(self, floor=floor, ceiling=ceiling), scaling

    def in_units(self, shapes: NDArray, y_scale: float) -> NDArray:
        return np.concatenate([shapes, np.full_like(shapes[..., :1], np.log(y_scale))], axis=-1)

    def components(self, shape: Any, xp: Any = jnp) -> Components:
        def stacked(values: NDArray) -> NDArray:
            return values.reshape(-1, *[1] * (shape.ndim - 1))

        def between(low: float, high: float, logit: Any) -> Any:
            return low + (high - low) * (1 + xp.tanh(logit / 2)) / 2

        shares = 1 / (1 + xp.exp(-stacked(LOGITS) - stacked(LOGIT_SPREADS) * shape[:SKEW]))
        wide, (wider, widest) = self.most_wide * shares[0], MOST_BEYOND * shares[1:3]
        weights = xp.stack(
            [1 - wide, wide * (1 - wider), wide * wider * (1 - widest), wide * wider * widest]
        )
        widths = between(*RATIOS, 1.5 * shape[RATIO] - 1) ** stacked(np.arange(NORMALS))
        skew = LARGEST_SKEW * xp.tanh(shape[SKEW] ** 3 / LARGEST_SKEW)  # Often next to none.
        means = skew * (widths - xp.sum(weights * widths, axis=0))
        spread = xp.sqrt(xp.sum(weights * (means**2 + widths**2), axis=0))
        surprises = self.most_wide * shares[3:4]
        unit = xp.exp(shape[UNIT]) if len(shape) > UNIT else 1
        return Components(
            xp.concatenate([weights * (1 - surprises), surprises]),
            xp.concatenate([means, 0 * surprises]) / spread,
            xp.concatenate([widths, widths[:1]]) / spread,
            unit * between(-FARTHEST_SURPRISE, FARTHEST_SURPRISE, shape[SURPRISE_MEAN]),
            unit * between(*SURPRISE_WIDTHS, 1.5 * shape[SURPRISE_WIDTH] - 1),
            self.most_gross * shares[4],
        )

    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Rows:
        return jax.nn.logsumexp(self._log_joint(y, f, noise, shape), axis=0)

    def curvature(self, y: Rows, noise: Array, shape: Shape) -> Array:
        own = self.components(shape)
        return own.weights @ own.widths**-2 / noise**2

    def predictive(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> NormalMixture:
        own = self.components(shape, np)
        means, widths = own.of_errors(noise, np)
        return NormalMixture(own.weights, f + means, widths, *self.limits)

    def normals(self, shape: NDArray | None) -> Normals:
        own, is_surprise = self.components(shape, np), np.arange(GROSS)[:, None, None] == SURPRISE
        lifts = is_surprise * own.surprise_mean - own.offset
        return Normals(own.weights, own.means, own.widths, lifts, is_surprise * own.surprise_width)

    def mean(self, f: NDArray, noise: NDArray, shape: NDArray | None) -> NDArray:
        return self.predictive(f, noise, shape).mean() if self._sides else f

    def curve(self, f: Rows, noise: Array, shape: Shape) -> Rows:
        if not self._sides:
            return f
        own = self.components(shape[:, None])  # type: ignore[index]
        means, widths = own.of_errors(noise, jnp)
        added: Any = 0  # By the limits. The mean itself would lose digits far from them.
        for side, limit in self._sides:
            depths = side * (limit - f - means) / widths
            added += side * (
                depths * jax.scipy.special.ndtr(depths) + jax.scipy.stats.norm.pdf(depths)
            )
        return f + jnp.sum(own.weights * widths * added, axis=0)

    def typical_share(self, shape: NDArray | None) -> NDArray:
        """The normals' average size. Their joint deviation would rest on tails that no row has."""
        weights, means, widths = (part[:NORMALS] for part in self.components(shape, np)[:3])
        return np.average(np.hypot(means, widths), axis=0, weights=weights)

    def gross(self, y: NDArray, shape: NDArray | None) -> tuple[NDArray, NDArray]:
        return self.components(shape, np).gross, _log_gross_density(y, np)

    def simulate(self, rng: np.random.Generator, f: NDArray, noise: NDArray, shape: Any) -> NDArray:
        """Standardised targets, gross errors included."""
        y = self.predictive(f, noise, shape).sample(rng=rng)
        logs = np.minimum(1 / rng.uniform(size=y.shape) - 1, 25)
        gross = GROSS_SCALE * np.expm1(logs) * rng.choice([-1, 1], y.shape)
        return np.where(rng.uniform(size=y.shape) < self.components(shape, np).gross, gross, y)

    def redraw(self, uniforms: Any, fit: Fit, trial: Trial) -> Redrawn:
        """Label each row with a component, then move the parameters given the labels."""
        for_parameters, for_rows = uniforms
        labels, targets, surprises = self._labelled(for_rows, fit, trial)
        log_noise, shape, lift = self._move_given(for_parameters, labels, targets, surprises, fit)
        shape = jnp.where(trial.trusts_rows, fit.shape, shape)
        own = self.components(shape)
        precisions, shifts = (
            jnp.where(labels < GROSS, part[labels % GROSS], 0)
            for part in (own.widths**-2, own.means)
        )
        lift += own.offset - self.components(fit.shape).offset
        return Redrawn(log_noise, shape, lift, Augmented(targets + own.offset, precisions, shifts))

    @property
    def has_gross_errors(self) -> bool:
        return self.most_gross > 0

    def _log_joint(self, y: Rows, f: Rows, noise: Array, shape: Shape) -> Float[Array, "labels _"]:
        means, widths = self.components(shape[:, None]).of_errors(noise, jnp)  # type: ignore[index]
        scores = (y - f - means) / widths
        logs = -0.5 * scores**2 - jnp.log(math.sqrt(math.tau) * widths)
        if self._sides:
            sides = self._cut_off(y)
            logs = jnp.where(sides != 0, jax.scipy.special.log_ndtr(sides * scores), logs)
        logs = jnp.vstack([logs, _log_gross_density(y, jnp)])
        return logs + self.components(shape).log_shares[:, None]

    @property
    def _sides(self) -> list[tuple[int, float]]:
        """Each limit, after the direction in which it moves y."""
        return [own for own in zip((1, -1), self.limits, strict=True) if math.isfinite(own[1])]

    def _cut_off(self, y: Rows) -> Any:
        """That direction for a row at a limit, and otherwise 0."""
        return sum(side * (y.astype(jnp.float32) == np.float32(at)) for side, at in self._sides)

    def _labelled(self, uniforms: Array, fit: Fit, trial: Trial) -> tuple[Array, Rows, Rows]:
        """Also each row's target, without limits and without its surprise, and that surprise."""
        noise, own = fit.noise(fit.log_noise) * jnp.exp(fit.tilts), self.components(fit.shape)
        labels = choose_by_log(self._log_joint(fit.y, fit.f, noise, fit.shape).T, uniforms[0])
        labels = jnp.where(trial.trusts_rows, jnp.where(fit.is_usual, 0, GROSS), labels)
        labels = jnp.where(trial.leaves_out(len(labels)) | (fit.weights == 0), LEFT_OUT, labels)
        is_surprised, normal_widths = labels == SURPRISE, noise * own.widths[labels % GROSS]
        centres = fit.f + noise * own.means[labels % GROSS] - own.offset
        centres += is_surprised * own.surprise_mean
        widths, targets = jnp.hypot(normal_widths, is_surprised * own.surprise_width), fit.y
        if self._sides:
            sides = self._cut_off(fit.y)
            share = uniforms[1] * jax.scipy.special.ndtr(sides * (fit.y - centres) / widths)
            beyond = centres + sides * widths * jax.scipy.special.ndtri(share)
            targets = jnp.where((sides != 0) & (share > 0), beyond, fit.y)
        part = own.surprise_width / widths
        unsure = normal_widths * jax.scipy.special.ndtri(uniforms[2])
        surprises = is_surprised * (
            own.surprise_mean + part * (part * (targets - centres) + unsure)
        )
        return labels, jnp.where(labels < GROSS, targets - surprises, fit.f), surprises

    def _move_given(
        self, uniforms: Array, labels: Array, targets: Rows, surprises: Rows, fit: Fit
    ) -> tuple[Scalar, Array, Scalar]:
        """The narrowest normal pins the noise's mode, so f's constant is integrated out meanwhile.

        For the same reason the other parameters move at a fixed width of that normal. The lift
        that comes back is that of f less the offset.
        """
        ones, first_offset = jnp.exp(-fit.tilts), self.components(fit.shape).offset
        errors = (targets - fit.f + first_offset) * ones
        terms = jnp.stack([ones**0, errors, ones, errors**2, errors * ones, ones**2])
        sums = terms @ (labels[:, None] == np.arange(LEFT_OUT))
        counts, (count, error, one, error_error, error_one, one_one) = sums[0], sums[:, :GROSS]
        total, total_square = surprises.sum(), surprises @ surprises

        def log_narrowest(shape: Array) -> Scalar:
            return jnp.log(self.components(shape).widths[0])

        def given(values: Array) -> tuple[Scalar, Scalar, Scalar]:
            """The log density, and the precision and mean of the lift."""
            own, log_noise = self.components(values[1:]), values[0] - log_narrowest(values[1:])
            noise, constant = fit.noise(log_noise), fit.constant + own.offset - first_offset
            means, precisions = noise * own.means, (noise * own.widths) ** -2
            precision = precisions @ one_one + fit.constant_scale**-2
            pull = precisions @ (error_one - means * one) - constant / fit.constant_scale**2
            squares = precisions @ (error_error - 2 * means * error + count * means**2)
            mean, width = own.surprise_mean, own.surprise_width
            squares += (total_square - 2 * mean * total + counts[SURPRISE] * mean**2) / width**2
            squares += (constant / fit.constant_scale) ** 2
            value = 0.5 * (count @ jnp.log(precisions) - squares)
            value += 0.5 * (pull**2 / precision - jnp.log(precision))
            value += counts @ own.log_shares - counts[SURPRISE] * jnp.log(width)
            value += log_noise_prior(log_noise) + self.log_shape_prior(values[1:])
            return value, precision, pull / precision

        wider = jnp.cumsum(count[NORMALS - 1 :: -1])[::-1]
        informing = jnp.hstack(
            [
                wider[0],
                wider[1:] * 2,
                counts[SURPRISE:] * 2,
                *[wider[1]] * 2,
                *[counts[SURPRISE]] * 2,
            ]
        )
        first = jnp.append(fit.log_noise + log_narrowest(fit.shape), fit.shape)
        values = along_each(uniforms[:-1], first, lambda own: given(own)[0], informing)
        _, precision, mean = given(values)
        lift = mean + jax.scipy.special.ndtri(uniforms[-1, 0]) / jnp.sqrt(precision)
        return values[0] - log_narrowest(values[1:]), values[1:], lift


def _piles_up(x: NDArray, y: NDArray, values: NDArray, counts: NDArray) -> bool:
    """Whether y was cut off at the first of its distinct values, which are in order.

    A pile apart from the others is rather a mark for gaps, and copies of a row are no pile.
    """
    if len(values) < 4:
        return False
    first, second, *_, last = values[: 2 + PILE_NEIGHBOURS] / 2
    usual = counts[1:-1].max()
    needed = 2 * usual + 4 * math.sqrt(usual)
    if counts[0] < needed or abs(second - first) > abs(last - second):
        return False
    return len(np.unique(x[y == values[0]], axis=0)) >= needed


def _log_gross_density(y: Any, xp: Any) -> Any:
    """Of a standardised target. Its tail is so heavy that no order of magnitude is a surprise."""
    logs = xp.log1p(abs(y) / GROSS_SCALE)
    return -math.log(2 * GROSS_SCALE) - logs - 2 * xp.log1p(logs)
