"""Gross errors, heavy tails, and noise that varies."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from markdown_text import markdown
from result_cache import Values

from uncertainty_parts.bench import (
    Bench,
    coverage,
    geometric_mean,
    interval_score,
    random_function,
    rms,
    shown,
)
from uncertainty_parts.methods import OURS

ROWS, NOISE, LEVEL_OF_Y = 400, 0.2, 5
KINDS = "normal", "mistyped", "Student t"


def noisy(fit: Callable, kind: str, inputs: int, seed: int) -> Values:
    rng = np.random.default_rng([seed, inputs, 11])
    f, (x, new) = random_function(rng, inputs), rng.uniform(size=(2, ROWS, inputs))
    errors = rng.normal(0, NOISE, ROWS)
    if kind == "Student t":
        errors /= np.sqrt(rng.chisquare(2, ROWS) / 2)
    is_wrong = (np.arange(ROWS) < ROWS // 100) & (kind == "mistyped")
    y = (LEVEL_OF_Y + f(x) + errors) * np.where(is_wrong, 100, 1)
    fitted = fit(x, y)
    found = {"error": rms(fitted.predict(new) - LEVEL_OF_Y - f(new))}
    if hasattr(fitted, "outliers"):
        is_named = fitted.outliers() > 0.5
        found |= {"named": int(is_named[is_wrong].sum()), "others": int(is_named[~is_wrong].sum())}
    if inputs == 1:
        grid = np.linspace(0, 1, 200)[:, None]
        found["shown"] = shown(x[:, 0], y, grid[:, 0], LEVEL_OF_Y + f(grid), *fitted.interval(grid))
    return found


def spike(fit: Callable, inputs: int, seed: int) -> Values:
    """Six neighbouring rows lie 20 noise levels above a smooth function."""
    rng = np.random.default_rng([seed, inputs, 13])
    f, x = random_function(rng, inputs), rng.uniform(size=(ROWS, inputs))
    rows = np.argsort(x[:, 0])[rng.integers(50, ROWS - 50) + np.arange(6)]
    y = rng.normal(f(x) + 20 * NOISE * np.isin(np.arange(ROWS), rows), NOISE)
    return {"kept": float(np.mean(fit(x, y).predict(x[rows]) - f(x[rows])) / (20 * NOISE))}


def crash(fit: Callable, seed: int) -> Values:
    """Like the motorcycle data: a quiet start, then a violent swing with twenty times the noise."""
    rng = np.random.default_rng([seed, 17])
    x, grid = rng.uniform(2, 58, 130), np.linspace(2, 58, 256)

    def f(x: np.ndarray) -> np.ndarray:
        return 45 * np.exp(-(((x - 32) / 4) ** 2)) - 120 * np.exp(-(((x - 21) / 4.5) ** 2))

    def noise(x: np.ndarray) -> np.ndarray:
        return np.interp(x, [13, 17, 35, 58], [1.5, 25, 30, 10])

    y, new = rng.normal(f(x), noise(x)), rng.normal(f(grid), noise(grid), (16, len(grid)))
    band, is_quiet = np.array(fit(x, y).interval(grid, of="y")), grid < 12
    return {
        "shown": shown(x, y, grid, f(grid), *band),
        "width where quiet / ideal": float(
            np.median(np.diff(band[:, is_quiet], axis=0)) / (3.29 * 1.5)
        ),
        "coverage where quiet": coverage(band[:, is_quiet], new[:, is_quiet]),
        "coverage elsewhere": coverage(band[:, ~is_quiet], new[:, ~is_quiet]),
        "interval score": interval_score(band, new),
    }


def run(bench: Bench) -> str:
    fits = bench.results(noisy, inputs=[1, 4], kind=KINDS, seed=bench.seeds(10))
    errors = fits.pivot_table("error", ["inputs", "method"], "kind", geometric_mean)
    table = pd.DataFrame({"error, normal noise": errors["normal"]})
    for kind in KINDS[1:]:
        table[f"{kind} / normal"] = errors[kind] / errors["normal"]
    spikes = bench.results(spike, inputs=[1, 4], seed=bench.seeds(6))
    table["share of a spike kept"] = spikes.groupby(["inputs", "method"])["kept"].mean()
    ours = fits[fits["method"] == OURS]
    typos, clean = (ours[ours["kind"] == kind] for kind in ("mistyped", "normal"))
    named = (
        f"`outliers()` names {typos['named'].sum():.0f} of the {len(typos) * ROWS // 100} mistyped "
        f"rows, {typos['others'].sum():.0f} other rows of those tables, and "
        f"{clean['others'].sum():.0f} rows of the clean ones."
    )
    crashes = bench.results(crash, seed=bench.seeds(10)).assign(data="130 rows")
    return "\n\n".join(
        [
            markdown(table),
            named,
            bench.picture("noise.png", "90% bands for f", fits[fits["inputs"] == 1], "kind"),
            markdown(crashes.drop(columns="seed").groupby("method").mean(numeric_only=True)),
            bench.picture("crash.png", "90% intervals for y under varying noise", crashes, "data"),
        ]
    )
