"""Whether a fit can start where an earlier one's chains ended, and the map between the two."""

import hashlib
import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import scipy
from numpy.typing import NDArray

from jaxbnn.core.devices import LEAST_CHAINS
from jaxbnn.core.earlier import Earlier
from jaxbnn.core.model import Settings
from jaxbnn.core.scaling import Scaling
from jaxbnn.models.registry import model_of
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.tables import messages
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.messages import DataWarning, listed, quoted
from jaxbnn.tables.training import TrainingRows

MOST_GROWTH = 2  # Of the rows.
LEVEL, MOST_MISSED, CHECKED_ROWS = 0.99, 0.04, 1024


def check(start: Any, encoding: Encoding) -> None:
    if not isinstance(start, Posterior):
        raise ValueError(
            f"start must be a posterior from jaxbnn.fit or jaxbnn.load, got {type(start).__name__}."
        )
    if unshared := set(start.columns) ^ {column.name for column in encoding.columns}:
        raise ValueError(
            "start was fitted to other columns. Only one of the two tables has "
            f"{listed([quoted(name) for name in sorted(unshared)], 20)}."
        )


def settled(
    start: Posterior,
    settings: Settings,
    options: dict[str, Any],
    encoding: Encoding,
    training: TrainingRows,
) -> Settings:
    """Those of a fit that continues from `start`, or else the same ones and a warning."""
    own = replace(settings, start=_digest(start))
    if not options["chains"] and not settings.mc_error:
        own = replace(own, chains=min(own.chains, max(len(start.noise), LEAST_CHAINS)))
    if reason := _obstacle(start, own, encoding, training):
        messages.warn([f"The fit begins afresh and not from start, because {reason}."], 4)
        return settings
    return own


def _obstacle(
    start: Posterior, settings: Settings, encoding: Encoding, training: TrainingRows
) -> str | None:
    """Why a short warm-up from `start` could not be trusted, if so."""
    if not (settings.likelihood.is_additive and start.likelihood.is_additive):
        return "fits of classes or counts do not continue"
    if not model_of(settings).can_continue(settings, start.last_draws()[0]):
        return "only a hybrid continues, from one of the same width and depth and no further parts"
    if settings.chains > len(start.noise):  # Chains with one origin would agree too readily.
        return f"it has only {len(start.noise)} chain(s), and this fit needs {settings.chains}"
    if settings.rows > MOST_GROWTH * start.settings["rows"]:
        return f"the table has over {MOST_GROWTH} times its rows"
    kinds = [{(own.name, own.kind) for own in each.used} for each in (start.encoding, encoding)]
    if changed := kinds[0] ^ kinds[1]:
        return f"the column {quoted(min(changed)[0])} is now read in another way"
    rows = _spread_over(training)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        low, high = start.interval(encoding.restore(rows.codes), LEVEL, of="y")
    if (missed := np.mean((rows.y < low) | (rows.y > high))) > MOST_MISSED:
        return f"{missed:.0%} of the rows lie outside its {LEVEL:.0%} intervals"
    return None


def _digest(start: Posterior) -> str:
    """By which a checkpoint knows where its chains began."""
    leaves = jax.tree.leaves(start.last_draws()[0])
    return hashlib.sha256(b"".join(leaf.tobytes() for leaf in leaves)).hexdigest()[:16]


def related(
    start: Posterior, chains: int, encoding: Encoding, training: TrainingRows, scaling: Scaling
) -> Earlier:
    """Inputs are paired by their values, since new rows may add categories or reorder them."""
    draws, old_scaling = start.last_draws()
    codes = training.codes[np.lexsort(training.codes.T)]  # Sums must not follow the rows' order.
    old_codes = start.encoding.read(encoding.restore(codes))[0]
    old = old_scaling.inputs(start.encoding.expand(old_codes))
    new = scaling.inputs(encoding.expand(codes))
    sources, factors = np.full(old.shape[1], -1), np.zeros(old.shape[1])
    old_names, new_names = (_column_names(own) for own in (start.encoding, encoding))
    for name in np.unique(old_names):
        was, now = np.flatnonzero(old_names == name), np.flatnonzero(new_names == name)
        first, second, slopes = _pairs(old[:, was], new[:, now])
        sources[was[first]], factors[was[first]] = now[second], slopes
    slot_sources = np.full(sum(own.effects for own in encoding.pooled), -1)
    old_slots = start.encoding.slots(old_codes)
    for name, slots in encoding.slots(codes).items():
        slot_sources[slots] = old_slots.get(name, -1)
    return Earlier(
        jax.tree.map(lambda leaf: leaf[:chains], draws),
        sources,
        old.mean(axis=0) - factors * new.mean(axis=0)[sources],
        factors,
        float(scaling.targets(old_scaling.y_centre)),
        float(old_scaling.y_scale / scaling.y_scale),
        slot_sources,
    )


def _pairs(old: NDArray, new: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The indices of the columns that go together, and the old ones' slopes on the new."""
    old, new = old - old.mean(axis=0), new - new.mean(axis=0)
    products = old.T @ new
    slopes = products / np.maximum(np.sum(new**2, axis=0), 1e-300)
    explained = slopes * products / np.maximum(np.sum(old**2, axis=0), 1e-300)[:, None]
    first, second = scipy.optimize.linear_sum_assignment(explained, maximize=True)
    is_alike = explained[first, second] > 0.5
    return first[is_alike], second[is_alike], slopes[first, second][is_alike]


def _column_names(encoding: Encoding) -> NDArray:
    return np.array([column.name for column in encoding.columns], object)[encoding.sources]


def _spread_over(training: TrainingRows) -> TrainingRows:
    """Some rows, whatever their order."""
    order = np.lexsort((training.y, *training.codes.T))
    chosen = order[:: -(-len(order) // CHECKED_ROWS)]
    return training.take(chosen)
