"""The contenders of `answers`. Libraries are imported late, as bde's environment lacks some."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from tabular_methods import Scorer, fit_bde, score_mixture, score_rows, scorer_of

from speed_parts.worker import stopwatch

HIDDEN = [16, 16]
SGHMC_HIDDEN, SGHMC_BATCH, SGHMC_THIN, SGHMC_DRAWS = [50, 50], 128, 500, 200


def fit_ours(x: np.ndarray, y: np.ndarray, seed: int, sweeps: int | None) -> Scorer:
    """The default fit, or one of about `sweeps` sweeps, of which half are warm-up."""
    import jaxbnn

    options = {}
    if sweeps:
        sampler = jaxbnn.samplers.Alternating(most_rounds=1)
        options = {"sampler": sampler, "warmup": sweeps // 2, "draws": sweeps // 2}
    posterior = jaxbnn.fit(x, y, seed=seed, **options)
    return scorer_of(posterior)


def fit_nuts(x: np.ndarray, y: np.ndarray, seed: int) -> Scorer:
    """NumPyro's defaults and standard normal priors: 4 chains of 250 + 250 iterations."""
    from speed_parts import stock

    units = [x.shape[1], *HIDDEN, 1]
    options = {"scale": 1.0, "noise": None, "warmup": 250, "draws": 250, "seed": seed}
    return _standardised(partial(stock.nuts, units=units, **options), x, y)


def fit_sghmc(x: np.ndarray, y: np.ndarray, seed: int, step_size: float) -> Scorer:
    """4 chains of 100,000 gradients, under the same priors. The first half is discarded."""
    from speed_parts import stock

    def log_prior(position: tuple) -> Array:
        layers, log_noise = position
        squares = sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(layers))
        return log_noise - 0.5 * (squares + jnp.exp(2 * log_noise))

    def log_likelihood(position: tuple, row: tuple[Array, Array]) -> Array:
        return norm.logpdf(row[1], stock.apply(position[0], row[0]), jnp.exp(position[1]))

    def chain(key: Array, data: tuple[Array, Array]) -> tuple:
        def draw(position: tuple, key: Array) -> tuple[tuple, tuple]:
            options = {"step_size": step_size, "batch_size": SGHMC_BATCH, "gradients": SGHMC_THIN}
            position = stock.sghmc_steps(
                key, position, data, (log_prior, log_likelihood), **options
            )
            return position, position

        keys = jax.random.split(key, SGHMC_DRAWS + 1)
        first = stock.first_layers(keys[0], [x.shape[1], *SGHMC_HIDDEN, 1]), jnp.zeros(())
        draws = jax.lax.scan(draw, first, keys[1:])[1]
        layers, log_noise = jax.tree.map(lambda leaf: leaf[SGHMC_DRAWS // 2 :], draws)
        return layers, jnp.exp(log_noise)

    keys = jax.random.split(jax.random.key(seed), stock.CHAINS)
    return _standardised(lambda *data: stock.over_chains(chain, stock.CHAINS)(keys, data), x, y)


def _standardised(sample: Callable, x: np.ndarray, y: np.ndarray) -> Scorer:
    from speed_parts import stock

    def scaled(rows: np.ndarray) -> Array:
        return jnp.asarray((rows - x.mean(axis=0)) / x.std(axis=0))

    centre, spread = y.mean(), y.std()
    layers, noise = jax.device_get(sample(scaled(x), jnp.asarray((y - centre) / spread)))
    return lambda x, y: score_mixture(
        centre + spread * np.concatenate(stock.sample(layers, scaled(x))),
        spread * noise.reshape(-1, 1),
        y,
    )


FITS = {
    "jaxbnn": fit_ours,
    "NumPyro NUTS": fit_nuts,
    "BlackJAX SGHMC": fit_sghmc,
    "bde": lambda x, y, seed: fit_bde(x, y),  # It keeps its own seed.
}
# Imported before the clock starts.
PRELOADED = {
    "jaxbnn": "jaxbnn.fitting.fit",
    "NumPyro NUTS": "numpyro",
    "BlackJAX SGHMC": "blackjax",
}


def fit_table(table: str, method: str, train: np.ndarray, test: np.ndarray, **options) -> dict:
    __import__(PRELOADED.get(method, method))
    with stopwatch() as times:
        score = FITS[method](train[:, :-1], train[:, -1], **options)
    try:
        return times | score_rows(score, test)
    except FloatingPointError:
        return times | {"diverged": True}
