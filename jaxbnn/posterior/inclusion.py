"""Which inputs a network without gates relies on.

Its wiring does not say. A dense network connects every input, and a sparse one spends spare
parts on paths that carry next to nothing. Nor does one draw's sensitivity, since each draw
wiggles along idle inputs in a way of its own. So an input counts by the effect on f that two
independent draws agree on.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.draws import Draws
from jaxbnn.core.scaling import Scaling
from jaxbnn.mcmc.mixing import LEAST_DRAWS
from jaxbnn.tables.encoding import Encoding

PROBED_ROWS = 256
SHARE_OF_NOISE = 0.25
SHARE_OF_SIGNAL = 0.05  # Where there is hardly any noise, every input would pass the first test.
FALSE_ALARMS = 1e-3  # The chance that an idle column's additive effect passes for a clear one.


def uses_columns(
    draws: Draws, codes: NDArray, f: NDArray, noise: NDArray, encoding: Encoding, scaling: Scaling
) -> NDArray[np.bool_]:
    """(chains, draws, columns), where `f` holds the draws' values at these rows."""
    x, slots = scaling.inputs(encoding.expand(codes)), encoding.slots(codes)
    if (uses := draws.uses_inputs()) is None:
        uses = uses_inputs(draws, x, noise)
    uses = uses & (scaling.x_factor != 0)  # Constant ones are ignored.
    found, sources = np.zeros((*noise.shape, len(encoding.columns)), bool), encoding.sources
    for column in np.unique(sources):
        found[..., column] = uses[..., sources == column].any(axis=-1)
        if (effects := draws.ungated(x, sources == column)) is not None:
            found[..., column] |= stands_out(effects, least_effect(f, noise))
        if (own := slots.get(encoding.columns[column].name)) is not None:
            found[..., column] |= stands_out(draws.level_effects[..., own], least_effect(f, noise))  # type: ignore[index]
    return found


def uses_inputs(draws: Draws, x: NDArray, noise: NDArray) -> NDArray[np.bool_]:
    """(chains, draws, inputs): whether each input's effect on f is too large to neglect.

    `x` holds training rows in random order and `noise` is (chains, draws), in the network's units.
    """
    values = draws.evaluate(x).f
    least = least_effect(values, noise)
    uses = np.empty((*noise.shape, x.shape[1]), bool)
    for column in range(x.shape[1]):
        shuffled = x.copy()
        shuffled[:, column] = np.roll(x[:, column], 1)
        uses[..., column] = _agreed_variance(draws.evaluate(shuffled).f - values) > least**2
    return uses


def least_effect(values: NDArray, noise: NDArray) -> NDArray:
    return np.maximum(SHARE_OF_NOISE * noise, SHARE_OF_SIGNAL * values.std(axis=-1))


def stands_out(effects: NDArray, least: NDArray) -> NDArray[np.bool_]:
    """Whether an additive (chains, draws, rows) effect is large, or clear of the draws' scatter."""
    effects = effects - effects.mean(axis=-1, keepdims=True)
    scatter, needed = (effects - effects.mean(axis=(0, 1))).var(axis=-1), least**2
    if effects.shape[1] >= LEAST_DRAWS and scatter.var() > 0:
        freedom = 2 * scatter.mean() ** 2 / scatter.var()  # Satterthwaite's.
        needed = np.minimum(
            needed, scatter.mean() * special.chdtri(freedom, FALSE_ALARMS) / freedom
        )
    # Another chain may carry the same effect in its network, so a draw is held against its own.
    return np.mean(effects * effects.mean(axis=1, keepdims=True), axis=-1) > needed


def probed_rows(y: NDArray) -> NDArray:
    """Positions of a fixed random sample of the training rows."""
    return np.random.default_rng(0).permutation(np.argsort(y))[:PROBED_ROWS]


def _agreed_variance(changes: NDArray) -> NDArray:
    """Jansen's estimate of Sobol's total effect, with a product of two draws for its square."""
    chains, draws, rows = changes.shape
    # Half of all the draws away: in another chain, if there is one.
    partners = np.roll(changes.reshape(-1, rows), chains * draws // 2, axis=0)
    return np.mean(changes * partners.reshape(changes.shape), axis=-1) / 2
