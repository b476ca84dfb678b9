"""The error of the hybrid's marginal likelihood in float32, against the same step in float64."""

from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from result_cache import Values
from scipy import special

from jaxbnn.core.data import Data
from jaxbnn.core.variates import normal
from jaxbnn.models.hybrid import warmup
from jaxbnn.models.hybrid.corners import place
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import block, candidates, corners, tether
from jaxbnn.models.hybrid.state import Frequencies, HybridDensity

ROWS, NOISES = 32768, (0.11, 0.011, 0.0011)  # Round ones would give sums that lose no digits.


def _even() -> Frequencies:
    """No constant, since an array made on import would claim the card's memory."""
    return Frequencies(*(jnp.full(kinds, -np.log(kinds), "f4") for kinds in (2, 6, 3, 8)))


def errors(noises=NOISES, rows: int = ROWS, steps: int = 300) -> list[Values]:
    """Total variation distances between a slot's chances of its options, along a chain.

    A binary input gives it equal features, and the targets are those that its corners fit.
    """
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random((rows, 2)), rng.integers(2, size=rows)])
    f = np.clip(4 * x[:, 0] - 1, 0, 1) + x[:, 2] * (1 - (x[:, 1] > 0.5))
    data = HybridData.of(Data(x, f, 1.0), 3, 1)
    density = HybridDensity(Dense(3, 2, 2, 0.0), corners.BLOCK, False)
    first = warmup.blank(density, jnp.zeros(density.dense.size), data)
    shares, table = first.gates.shares(data), []
    advance, scored = jax.jit(partial(corners.step)), jax.jit(partial(_scored))  # Traced afresh.
    frequencies = _even()
    for noise in noises:
        roots, found = np.full(rows, 1 / noise, np.float32), []
        residuals = np.float32(f / noise + rng.normal(size=rows))
        state = corners.State(first.corners, residuals, 0 * roots)
        for step in range(2 * steps):
            uniforms = rng.uniform(1e-6, 1 - 1e-6, (corners.BLOCK, corners.VARIATES))
            if step == steps:
                state = state._replace(residuals=np.float32(rng.normal(size=rows)), gains=0 * roots)
            if step >= steps:
                found += _distances(scored, _block_inputs(uniforms, state, roots, shares, data))
            state = advance(uniforms, state, roots, shares, frequencies, 1.0, data)[0]
        table.append({"noise": noise, "mean": np.mean(found), "largest": max(found)})
    return table


def _distances(scored, given: tuple) -> list[float]:
    rough, rough_choices = scored(*given)
    with jax.enable_x64():
        exact, choices = scored(*jax.tree.map(_widened, given))
    # Later slots are comparable only after equal choices.
    count = 1 + np.cumprod(np.equal(rough_choices, choices).all(axis=0)).sum()
    rough, exact = (special.softmax(np.float64(own), axis=1) for own in (rough, exact))
    return list(abs(rough - exact).sum(axis=1)[:count] / 2)


@jax.jit
def _block_inputs(uniforms, state, roots, shares, data) -> tuple:
    lengths = np.cumsum([candidates.VARIATES, block.OPTIONS, block.NORMALS])
    for_faces, for_choice, *for_weights = jnp.split(uniforms, lengths, axis=1)
    own = candidates.propose(for_faces, state.corners, shares, _even(), 1.0, data)[0]
    variates = -jnp.log(-jnp.log(for_choice)), normal(*for_weights)
    fit, placed = (
        (state.corners.constant, state.gains, state.residuals),
        place(own.faces, data.quantiles),
    )
    return *fit, placed, own._replace(faces=None), *variates, roots, _even().bands, data.x


def _scored(constant, gains, residuals, placed, own, *rest) -> tuple:
    """Each option's log probability but for a constant, and the choices, under one tether."""
    scores, seen = block.scores, []

    def in_turn(body, carry, items):
        results = []
        for at in range(corners.BLOCK):
            carry, result = body(carry, jax.tree.map(lambda leaf, at=at: leaf[at], items))
            results.append(result)
        return carry, jax.tree.map(lambda *parts: jnp.stack(parts), *results)

    strength = tether.STRENGTH * np.finfo(np.float32).eps / np.finfo(residuals.dtype).eps
    with (
        mock.patch.object(tether, "STRENGTH", float(strength)),
        mock.patch.object(block.together, "short_scan", in_turn),
        mock.patch.object(block, "scores", lambda *given: seen.append(scores(*given)) or seen[-1]),
    ):
        # The corners' values are float32 by definition.
        placed, x = jax.tree.map(_narrowed, (placed, rest[-1]))
        _, (chosen, bands, _) = block.step(constant, gains, residuals, placed, own, *rest[:-1], x)
    filled = (own.log_weights[..., None] + _even().bands).reshape(len(seen), -1)
    logits = jnp.column_stack([own.log_empty, filled]) + jnp.stack([part[0] for part in seen])
    return logits, (chosen, bands)


def _widened(leaf) -> np.ndarray:
    return np.asarray(leaf, np.float64 if leaf.dtype.kind == "f" else None)


def _narrowed(leaf):
    return leaf.astype(np.float32) if leaf.dtype.kind == "f" else leaf
