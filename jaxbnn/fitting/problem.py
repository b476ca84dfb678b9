"""The rows as chains see them: repeated or weighted, standardised, and sorted."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.data import Data
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Settings
from jaxbnn.core.scaling import Scaling, spread
from jaxbnn.fitting.usual_rows import usual_rows
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.recognition import IDENTIFYING_SHARE
from jaxbnn.tables.training import TrainingRows

MOST_COPIES, FEW_ROWS = 10, 10_000  # Rows are repeated up to so many times, or to so many in all.


class Problem(NamedTuple):
    """In the user's units."""

    x: NDArray
    y: NDArray
    weights: NDArray | None  # Powers on the rows' likelihoods.
    is_usual: NDArray
    encoding: Encoding
    codes: NDArray

    @classmethod
    def of(cls, encoding: Encoding, training: TrainingRows, repeats: bool | None = None) -> Self:
        """Repeating a row is exact under every likelihood and sampler, so it comes first."""
        codes, y, weights = training.codes, training.y, training.weights
        x = encoding.expand(codes)
        if weights is not None and repeats is None:
            is_few = weights.sum() <= max(MOST_COPIES * len(y), FEW_ROWS)
            repeats = is_few and not np.any(weights % 1)
        if weights is not None and repeats:
            x, codes, y = (np.repeat(own, weights.astype(int), axis=0) for own in (x, codes, y))
            weights = None
        return cls(x, y, weights, usual_rows(x, y), encoding, codes)

    def level_counts(self) -> list[int]:
        """Of each pooled column, or 0 if it names the rows, whose effects would be their noise."""
        if not (pooled := {own.name: own.count for own in self.encoding.pooled}):
            return []
        rows = len(np.unique(np.column_stack([np.nan_to_num(self.codes), self.y]), axis=0))
        return [
            pooled[own.name] * (len(np.unique(codes)) <= IDENTIFYING_SHARE * rows)
            for own, codes in zip(self.encoding.used, self.codes.T, strict=True)
            if own.name in pooled
        ]

    def standardised(self, settings: Settings) -> tuple[Likelihood, Scaling, list[Data]]:
        """The likelihood for the chains, and the data for each function that they sample."""
        likelihood, scaling = settings.likelihood, Scaling.identity(self.x.shape[1])
        is_usual = self.is_usual | (not likelihood.has_gross_errors)
        counts = None if self.weights is None else self.weights[is_usual]
        if settings.standardize:
            scaling = Scaling.standardising(self.x, self.y[is_usual], settings.noise, counts)
        likelihood, scaling = likelihood.standardised(scaling, self.y)
        x, y = scaling.inputs(self.x), scaling.targets(self.y)
        weights = np.ones(len(y)) if self.weights is None else self.weights
        slots = self.encoding.with_effects(settings.levels).slots(self.codes).values()
        # Minibatches are stratified over this order, which also makes the given order irrelevant.
        order = np.lexsort((weights, y, *slots, *x.T[::-1]))
        known = settings.noise if likelihood.is_additive else 1.0
        noise: Any = (
            (float(spread(y[is_usual], counts)) or 1) if known is None else known / scaling.y_scale
        )
        dtype = jax.dtypes.canonicalize_dtype(float)
        shared = Data(
            np.asarray(x[order], dtype),  # type: ignore[arg-type]
            y,  # type: ignore[arg-type]
            np.asarray(noise, dtype),  # type: ignore[arg-type]
            is_usual[order] if likelihood.has_gross_errors else None,
            self.encoding.sources,
        )
        if slots:
            owners = np.repeat(np.arange(len(slots)), [own for own in settings.levels if own])
            shared = shared._replace(slots=np.column_stack([*slots])[order], owners=owners)
        is_weighted = self.weights is not None or settings.likelihood.functions > 1
        return (
            likelihood,
            scaling,
            [
                shared._replace(
                    y=own.astype(dtype),  # type: ignore[arg-type]
                    weights=(is_counted * weights[order]).astype(dtype) if is_weighted else None,
                )
                for own, is_counted in settings.likelihood.parts(y[order])
            ],
        )
