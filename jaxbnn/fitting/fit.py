"""The front door: from arrays or a table to a posterior."""

import inspect
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Prior, Sampler, Settings
from jaxbnn.engine import processes
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.engine.environment import describe_devices, warn_of_an_idle_card
from jaxbnn.engine.loop import Engine, Goal
from jaxbnn.engine.progress import announce
from jaxbnn.fitting import continuation, memory, precision
from jaxbnn.fitting.assembly import assemble
from jaxbnn.fitting.identity import as_begun, claim
from jaxbnn.fitting.problem import Problem
from jaxbnn.fitting.settings import clipped_beyond, resolve_settings, wants_classes
from jaxbnn.likelihoods import Robust
from jaxbnn.models.auto import is_auto
from jaxbnn.models.registry import model_of
from jaxbnn.posterior import diagnostics
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.support import checks
from jaxbnn.tables import messages
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.frames import Inputs
from jaxbnn.tables.targets import Labels
from jaxbnn.tables.training import TrainingRows, read_training

SEED_STEP = 0x9E3779B1  # Between a fit's functions, whose draws must be independent.


def fit(
    x: Inputs,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    prior: str | Prior = "auto",
    sampler: str | Sampler = "auto",
    likelihood: str | Likelihood = "auto",
    network: AnyNetwork | None = None,
    paper_sizes: Sequence[float] | None = None,
    noise: float | None = None,
    standardize: bool = True,
    chains: int | None = None,
    draws: int = 200,
    warmup: int | None = None,
    mc_error: float | None = None,
    batch_size: int | None = None,
    start: Posterior | None = None,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    split: str = "auto",
) -> Posterior:
    """Sample the posterior of a ReLU network f, where y = f(x) + noise, or a class or a count.

    Parameters
    ----------
    x, y
        Inputs of shape (n,) or (n, d) and targets of shape (n,), in any units. NaN in x is
        a gap. A frame, of pandas, polars or PyArrow, keeps its column names, and may also hold
        text, categories, booleans and dates. A `DataWarning` tells of anything unusual.
        A y of texts, booleans or categories holds classes.
    sample_weight
        (n,) how often each row counts: 2 is the row repeated, and 0 the row left out. With
        fractions, or too many copies to hold, the likelihood "auto" is "normal".
    prior, sampler
        A name, or an object from `jaxbnn.priors` or `jaxbnn.samplers`. The prior "auto" is
        `Hybrid()`, or `Atoms()` for one input. The samplers "least_squares"
        and "map" give a point estimate, and "svi" an approximation.
    likelihood
        A name, or an object from `jaxbnn.likelihoods`. "auto" is "robust" under those two
        priors, and the paper's "normal" under the others or if the `noise` is known. For classes
        it is "classes". Numbers are taken for "classes" or a "count" only if you say so.
    network
        A `Network` or a `CustomNetwork`. By default it follows from the prior and the data.
    paper_sizes
        The (s, p) of a Besov space. The network then has the paper's sizes (13), millions of
        weights, and a prior's name stands for the paper's values.
    noise
        The noise's known standard deviation in y's units. None learns it.
    standardize
        Whether the network, its clipping and its prior act on standardised x and y.
    chains, draws
        Independently started chains, and draws kept from each. By default the chains fill the
        devices: 4 on a CPU of up to four cores. A point estimate is the best of `chains` restarts.
    warmup
        Steps, or the hybrid's sweeps, spent tuning or optimising before the first draw.
    mc_error
        Sample until `summary().mc_error` is this small, such as 0.1, for at most 16 rounds of
        `draws`. The default number of chains then rises to suit it, up to 64.
    batch_size
        Rows in each minibatch of a stochastic-gradient sampler.
    start
        A posterior of the same columns, from before rows were added. The chains begin where its
        own ended, and need a third of `warmup`. If that is unsafe, they warn and begin afresh.
    seed
        The same seed gives the same draws on the same hardware and versions.
    progress
        Whether to show progress on standard error. By default, only in a terminal.
    checkpoint
        A folder in which the fit saves itself every few seconds, and before a signal stops it.
        The same call then continues, and one with more `draws` extends it.
    split
        What the devices share out: "chains", or "rows" for a table too large for one of them.
        "auto" decides by an estimate of the memory.

    Raises
    ------
    ValueError
        If the data or an option is invalid, the fit cannot fit in memory, or the checkpoint is
        another fit's or in use.
    SamplingError
        If every chain diverged. Lesser trouble gives a `SamplingWarning`.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y)
    >>> low, high = posterior.interval(x, 0.9, of="y")
    """
    encoding, training, notes = read_training(x, y, sample_weight, wants_classes(likelihood, noise))
    messages.warn(notes, stacklevel=2)
    if isinstance(encoding.target, Labels) and is_auto(likelihood):
        likelihood = "classes"
    options = {
        "prior": prior,
        "sampler": sampler,
        "likelihood": likelihood,
        "network": network,
        "paper_sizes": paper_sizes,
        "noise": noise,
        "standardize": standardize,
        "chains": chains,
        "draws": draws,
        "warmup": warmup,
        "mc_error": mc_error,
        "batch_size": batch_size,
    }
    seed = checks.whole_number("seed", seed, 0, 2**32 - 1)
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checks.folder("checkpoint", checkpoint))
    asked = checks.look_up("split", split, {"auto": None, "chains": False, "rows": True})
    progress = (sys.stderr.isatty() if progress is None else progress) and processes.is_lead()
    if start is not None:
        continuation.check(start, encoding)
    warn_of_an_idle_card()
    posterior = fit_rows(encoding, training, options, seed, progress, checkpoint, asked, start)
    for text in posterior.summary().warnings:
        warnings.warn(text, diagnostics.SamplingWarning, stacklevel=2)
    return posterior


def fit_rows(
    encoding: Encoding,
    training: TrainingRows,
    options: dict[str, Any],
    seed: int,
    progress: bool = False,
    checkpoint: Checkpoint | None = None,
    splits_rows: bool | None = None,
    start: Posterior | None = None,
    repeats: bool | None = None,
) -> Posterior:
    """`fit`, for rows that have been read. The `options` are those of `resolve_settings`."""
    problem = Problem.of(encoding, training, repeats)
    resolve = partial(resolve_settings, *problem.x.shape, problem=problem)
    settings = resolve(**options)
    _check_target(settings, options, encoding)
    _splits_rows(settings, splits_rows)  # A refusal comes before any folder is made.
    with checkpoint.opened() if checkpoint else nullcontext():
        if checkpoint:
            settings = as_begun(checkpoint, resolve, options, training, seed)
        encoding = encoding.with_effects(settings.levels)
        messages.warn(encoding.merged_levels(), 3)
        likelihood, scaling, parts = problem.standardised(settings)
        if settings.sampler.clips and options["network"] is None:
            settings = clipped_beyond(settings, float(np.abs(parts[0].y).max()))
        if start:
            settings = continuation.settled(start, settings, options, encoding, training)
        if checkpoint or jax.process_count() > 1:
            settings = claim(checkpoint, settings, training, seed, bool(options["chains"]))
        engine = Engine(progress, _splits_rows(settings, splits_rows), checkpoint)
        model, standardised = model_of(settings), replace(settings, likelihood=likelihood)
        if start and settings.start:
            earlier = continuation.related(start, settings.chains, encoding, training, scaling)
            program, origins = model.continued(standardised, earlier, parts[0])
        else:
            program, origins = model.program(standardised), None
        if progress:
            announce(f"{settings.chains} chain(s) on {describe_devices()}")
        runs = []
        for function, data in enumerate(parts):
            if progress and len(parts) > 1:
                announce(f"choice {function + 1} of {len(parts)} between classes")
            goal = Goal(partial(precision.is_reached, settings, data), precision.MOST_ROUNDS)
            run = engine._replace(function=function).run(
                program,
                data,
                chains=settings.chains,
                warmup=settings.warmup,
                draws=settings.draws,
                seed=(seed + function * SEED_STEP) % 2**32,
                goal=goal if settings.mc_error else None,
                origins=origins,
            )
            runs.append(run)
    return assemble(runs, parts[0], scaling, settings, seed, encoding, training)


def default_settings(rows: int, inputs: int, **options: Any) -> Settings:
    """Those that `fit` would use for data of this shape."""
    defaults = {name: own for name, own in DEFAULTS.items() if name in SETTINGS}
    return resolve_settings(rows, inputs, **defaults | options)


def describe_fit(rows: int, inputs: int, **options: Any) -> dict[str, Any]:
    return default_settings(rows, inputs, **options).describe()


DEFAULTS, SETTINGS = fit.__kwdefaults__ or {}, inspect.signature(resolve_settings).parameters


def _check_target(settings: Settings, options: dict[str, Any], encoding: Encoding) -> None:
    target, parted = encoding.target, settings.likelihood.functions + 1
    if isinstance(target, Labels) and len(target.classes) != parted:
        raise ValueError(f"splits has {parted} classes, and y has {len(target.classes)}.")
    if settings.weight and settings.learns_noise and is_auto(options["likelihood"]):
        note = (
            "With weights that are fractions, or too large to repeat the rows, the noise is taken "
            "to be normal. Outliers then pull on the fit, and predictions may be negative. To "
            "accept that, choose the likelihood 'normal'."
        )
        messages.warn([note], 4)
    if isinstance(own := settings.likelihood, Robust) and isinstance(options["likelihood"], str):
        limits = {"below": own.floor or None, "above": own.ceiling}
        notes = [
            f"Many rows have the target {limit:.12g} and none lies {side} it, so it is taken for "
            "a cap, which no prediction passes. If it is none, choose the likelihood 'normal', or "
            "pass jaxbnn.likelihoods.Robust()."
            for side, limit in limits.items()
            if limit is not None
        ]
        messages.warn(notes, 4)


def _splits_rows(settings: Settings, asked: bool | None) -> bool:
    with processes.failing_together():
        own = memory.should_split_rows(settings, asked)
    return any(processes.gather(own))
