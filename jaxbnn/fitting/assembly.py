"""From the records of a run to a posterior, without the chains that failed."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxbnn.core.data import Data
from jaxbnn.core.model import Settings
from jaxbnn.core.program import Record
from jaxbnn.core.scaling import Scaling
from jaxbnn.engine.environment import describe_environment
from jaxbnn.engine.loop import Run
from jaxbnn.fitting import precision
from jaxbnn.mcmc import health
from jaxbnn.mcmc.mixing import diagnosed_rows
from jaxbnn.models.registry import model_of
from jaxbnn.posterior import Posterior, diagnostics
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.training import TrainingRows


def assemble(
    runs: list[Run],
    data: Data,
    scaling: Scaling,
    settings: Settings,
    seed: int,
    encoding: Encoding,
    training: TrainingRows,
) -> Posterior:
    """There is a run for each of the likelihood's functions. Only the inputs of `data` matter."""
    model, kind, likelihood = model_of(settings), settings.sampler.kind, settings.likelihood
    faults = [
        next(filter(None, (_fault(run, chain, settings) for run in runs)), None)
        for chain in range(settings.chains)
    ]
    kept, notes = diagnostics.triage(faults, kind)
    starts, records = map(list, zip(*jax.tree.map(lambda leaf: leaf[kept], runs), strict=True))
    if kind == "point":
        best, figures = _best_restart(records[0], data, scaling, settings)
        starts, records = jax.tree.map(lambda leaf: leaf[[best]], (starts, records))
        records = [records[0]._replace(statistics=figures)]
    statistics = jax.tree.map(lambda *own: np.stack(own), *(own.statistics for own in records))
    noise = scaling.y_scale * records[0].noise.astype(np.float64)
    if settings.noise is not None or not likelihood.is_additive:
        noise = np.full_like(noise, settings.noise or 1)
    if (shapes := records[0].shape) is not None:
        shapes = likelihood.in_units(shapes.astype(float), float(scaling.y_scale))
        noise *= likelihood.typical_share(np.moveaxis(shapes, -1, 0))
        statistics |= likelihood.figures(np.moveaxis(shapes, -1, 0))
    summary = diagnostics.summarise(
        np.concatenate([precision.diagnosed(settings, data, own) for own in records], axis=-1),
        noise if likelihood.is_additive else noise * np.nan,
        statistics,
        [chain for chain in range(settings.chains) if chain not in kept],
        notes,
        kind,
        lambda _: _joined([model.diagnose(own.statistics) for own in records]),
    )
    missed = precision.shortfall(settings, summary.mc_error)
    summary = replace(summary, warnings=(*summary.warnings, *missed))
    draws, rng = (
        [model.collect(settings, own.parameters) for own in records],
        np.random.default_rng(seed),
    )
    if settings.fills_voids:
        draws = [model.beyond_rows(rng, own, np.asarray(data.x)) for own in draws]
    starts = jax.tree.map(lambda leaf: leaf[:, None], [own.parameters for own in starts])
    return Posterior(
        draws,
        [model.collect(settings, own) for own in starts],
        noise,
        shapes,
        likelihood,
        scaling,
        summary,
        {**settings.describe(), "seed": seed, "environment": describe_environment()},
        encoding,
        training,
    )


def _fault(run: Run, chain: int, settings: Settings) -> str | None:
    temperature = run.draws.statistics.get("temperature")
    return health.chain_fault(
        np.asarray(run.draws.squared_error[chain]),
        None if temperature is None else np.asarray(temperature[chain]),
        # A restart never ends worse than it began, by its own objective.
        math.inf if settings.sampler.kind == "point" else float(run.start.squared_error[chain]),
        settings.counted_rows,
        model_of(settings).momenta(settings),
    )


def _joined(diagnoses: list[tuple[dict, list[str]]]) -> tuple[dict[str, float], list[str]]:
    """The functions' mean figures, and each of their warnings once."""
    figures, warnings = zip(*diagnoses, strict=True)
    names = dict.fromkeys(name for own in figures for name in own)
    means = {name: float(np.mean([own.get(name, 0) for own in figures])) for name in names}
    return means, list(dict.fromkeys(text for own in warnings for text in own))


def _best_restart(
    records: Record, data: Data, scaling: Scaling, settings: Settings
) -> tuple[int, dict[str, Any]]:
    """The restart with the least objective, and its figures. All are judged at one noise."""
    errors, noises, penalties = (
        np.asarray(part[:, 0], float)
        for part in (records.squared_error, records.noise, records.statistics["penalty"])
    )
    best = int(np.argmin(settings.rows * errors / (2 * np.median(noises) ** 2) + penalties))
    x = np.asarray(data.x)[diagnosed_rows(settings.rows)]
    values = model_of(settings).collect(settings, records.parameters).evaluate(x).f.astype(float)
    statistics = {
        "restarts": len(errors),
        "restart_spread": scaling.y_scale * np.sqrt(values.var(axis=0).mean()),
        "training_error": scaling.y_scale * np.sqrt(errors[best]),
    }
    if model_of(settings).momenta(settings) < settings.network.size:
        statistics["nonzeros"] = np.count_nonzero(records.parameters[best])
    if clip := getattr(settings.network, "clip", None):
        statistics["clipped_below"], statistics["clipped_above"] = scaling.restore(
            np.array([-clip, clip])
        )
    return best, statistics
