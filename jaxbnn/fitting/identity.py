"""What makes two calls of `fit` the same fit, for a checkpoint and among processes."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbnn.core import model
from jaxbnn.core.custom_network import CustomNetwork, record_network
from jaxbnn.core.model import Settings
from jaxbnn.engine import processes
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.engine.run_record import RunRecord
from jaxbnn.models.auto import is_auto
from jaxbnn.tables.training import TrainingRows

BY_DEVICE = "batch_size", "sampler"


def claim(
    checkpoint: Checkpoint | None,
    settings: Settings,
    training: TrainingRows,
    seed: int,
    chains_are_given: bool,
) -> Settings:
    """Refuse to mix this fit with another. Return the settings to run it with."""
    identity = _identity(settings, training, seed)
    processes.check_same(
        (RunRecord(identity).digest, settings.draws, settings.mc_error),
        "The processes were given different data or settings. Each needs the whole table.",
    )
    if checkpoint is None:
        return settings
    # The default number of chains follows the devices, which may have changed since.
    identity = checkpoint.claim(identity, settings.draws, [] if chains_are_given else ["chains"])
    return replace(settings, chains=identity["chains"])


def as_begun(
    checkpoint: Checkpoint,
    resolve: Callable[..., Settings],
    options: dict[str, Any],
    training: TrainingRows,
    seed: int,
) -> Settings:
    """The settings for these `options`, with the defaults of where and when the fit began."""
    with processes.failing_together():
        records = [own for own in checkpoint.held().values() if own]
    here = resolve(**options)
    for record in records:
        if record.version == 1:
            then = _as_released(record, partial(resolve, for_accelerator=False), options)
        elif any(record.identity.get(key) != here.describe()[key] for key in BY_DEVICE):
            then = resolve(**options, for_accelerator=not here.for_accelerator)
        else:
            continue
        unsettled = list(record.identity.keys() & {"chains", "start"})  # `claim` checks these.
        if not record.differences(_identity(then, training, seed), unsettled):
            return then
    return here


def _as_released(record: RunRecord, resolve: Callable, options: dict[str, Any]) -> Settings:
    """A fit from 0.1.0 keeps what "auto" stood for then."""
    then = {"likelihood": "normal"}
    if (
        record.identity["prior"]["name"] == "hybrid"
        and is_auto(options["sampler"])
        and not options["network"]
    ):
        then["prior"] = "hybrid"  # It took one input too, if the noise varied.
    given = options | {name: then[name] for name in then if is_auto(options[name])}
    settings, sampler = resolve(**given), given["sampler"]
    sampler = sampler if isinstance(sampler, model.Sampler) else type(settings.sampler)()
    prior = given["prior"] if isinstance(given["prior"], model.Prior) else type(settings.prior)()
    if (then_prior := prior.as_released(settings.rows)) != prior:
        given["prior"] = then_prior
    if sampler.as_released() != sampler:
        given["sampler"] = sampler.as_released()
    if given["warmup"] is None:
        given["warmup"] = sampler.default_warmup
    return replace(resolve(**given), fills_voids=False)


def _identity(settings: Settings, training: TrainingRows, seed: int) -> dict[str, Any]:
    weights = [] if training.weights is None else [training.weights]
    table = np.column_stack([training.codes, training.y, *weights]).astype("<f8")
    digest = hashlib.sha256(table[np.lexsort(table.T)].tobytes())  # The rows' order is irrelevant.
    identity = {"data": digest.hexdigest(), "seed": seed, "float64": jax.enable_x64.value}
    identity |= model.identity(settings.describe())
    del identity["draws"]
    identity.pop("mc_error", None)
    if isinstance(network := settings.network, CustomNetwork):
        # Code cannot be stored, so it is known by its values, to the digits that devices agree on.
        theta = np.sin(np.arange(network.size, dtype=np.float32)) / 2
        values = record_network(network, theta, settings.inputs)["probe"]
        identity["network"]["typical output"] = f"{np.abs(values).mean():.3g}"
    return identity
