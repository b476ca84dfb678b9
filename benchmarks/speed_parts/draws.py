"""Effective draws of f a second, on one posterior that NUTS can sample."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from markdown_text import markdown, section, spread
from result_cache import Values

import jaxbnn
from jaxbnn.posterior import diagnostics
from jaxbnn.study.protocol import NOISE, simulate
from speed_parts import stock
from speed_parts.harness import Bench, median
from speed_parts.worker import stopwatch

FUNCTION, ROWS = "heavisine", 128
DEPTH, WIDTH, PRIOR_SCALE = 2, 16, 1.0
UNITS = [1, *[WIDTH] * DEPTH, 1]
DRAWS = 1000
REFERENCE = "NumPyro NUTS"


def numpyro_nuts(x: Array, y: Array, seed: int) -> Array:
    options = {"scale": PRIOR_SCALE, "noise": NOISE, "warmup": 500, "draws": DRAWS, "seed": seed}
    return stock.sample(stock.nuts(x, y, UNITS, **options)[0], x)


def ours(x: Array, y: Array, seed: int, sampler: str) -> Array:
    return jaxbnn.fit(
        x,
        y,
        prior=jaxbnn.priors.Gaussian(PRIOR_SCALE),
        network=jaxbnn.Network(1, DEPTH, WIDTH),
        sampler=sampler,
        noise=NOISE,
        standardize=False,
        chains=stock.CHAINS,
        draws=DRAWS,
        seed=seed,
    ).sample(x)


SAMPLERS = {REFERENCE: numpyro_nuts} | {
    name: partial(ours, sampler=name) for name in ("coin_sghmc", "mclmc")
}


def sample_small(sampler: str, seed: int) -> Values:
    data = simulate(FUNCTION, ROWS, 0)
    x = (data.x[:, None] - data.x.mean()) / data.x.std()
    with stopwatch() as times:
        values = np.asarray(SAMPLERS[sampler](jnp.asarray(x), jnp.asarray(data.y), seed), float)
    summary = diagnostics.summarise(values, np.array(NOISE), {}, [], [])
    low, high = np.quantile(values, [0.05, 0.95], axis=(0, 1))
    moments = {"means": values.mean((0, 1)), "spreads": values.std((0, 1)), "widths": high - low}
    mixing = {"ess": summary.ess, "rhat": summary.rhat}
    return times | mixing | {name: own.tolist() for name, own in moments.items()}


def report(bench: Bench) -> str:
    results = {name: [] for name in SAMPLERS}
    for seed in bench.seeds:
        for name, own in results.items():
            own.append(bench.measure(sample_small, sampler=name, seed=seed))
    rates = {name: [run["ess"] / run["running"] for run in own] for name, own in results.items()}

    def pooled(name: str, key: str) -> np.ndarray:
        return np.mean([run[key] for run in results[name]], axis=0)

    rows = []
    for name, runs in results.items():
        row = {"sampler": name} | {key: median(runs, key) for key in ("compiling", "running")}
        row |= {"R-hat": f"{median(runs, 'rhat'):.3f}", "ESS": median(runs, "ess")}
        row["ESS a second"] = spread(rates[name])
        if name != REFERENCE:
            gaps = (pooled(name, "means") - pooled(REFERENCE, "means")) / pooled(
                REFERENCE, "spreads"
            )
            row["over NUTS"] = spread(np.divide(rates[name], rates[REFERENCE]))
            row["gap in means"] = np.sqrt(np.mean(gaps**2))
            row["ratio of widths"] = spread(pooled(name, "widths") / pooled(REFERENCE, "widths"))
        rows.append(row)
    return section(
        "Effective draws",
        f"A {DEPTH} x {WIDTH} network on {ROWS} rows of {FUNCTION}, {stock.CHAINS} chains of "
        f"{DRAWS} draws. ESS is the median over the rows, and its rate counts warm-up but not "
        "compiling. The last two columns pool the repeats and compare with NUTS: the root mean "
        "square gap in posterior standard deviations, and the 90% intervals' widths over the rows.",
        markdown(rows),
    )
