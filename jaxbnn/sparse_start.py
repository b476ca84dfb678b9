"""Starting points that already hold the jumps: a short `atoms` run, written into the network."""

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.atoms.draws import AtomDraws
from jaxbnn.engine.loop import run_chains
from jaxbnn.model import Data
from jaxbnn.priors import Atoms
from jaxbnn.priors.base import WeightPrior
from jaxbnn.samplers.stochastic_gradient import StochasticGradient
from jaxbnn.settings import Settings, resolve_settings
from jaxbnn.tuning.embedding import Ramps, embed

# The smooth background has the same knots in every chain, which would make the starts alike.
RAMPS_ALONE = Atoms(20, 0.8, 0.05, smooth_terms=0, largest_correlation=0)


def sparse_start(
    settings: Settings, data: Data, seed: int, progress: bool
) -> tuple[NDArray, NDArray] | None:
    """Each chain's first weights and noise, or None if the sampler makes its own start."""
    sampler, prior, network = settings.sampler, settings.prior, settings.network
    if not isinstance(sampler, StochasticGradient) or sampler.start != "atoms":
        return None
    assert isinstance(prior, WeightPrior) and network is not None
    search = resolve_settings(
        settings.rows,
        settings.inputs,
        prior=RAMPS_ALONE,
        noise=settings.noise,
        warmup=sampler.start_steps,
    )
    records = run_chains(
        search.program(),
        data,
        chains=settings.chains,
        warmup=search.warmup,
        draws=1,
        seed=seed ^ 2**31,  # Random numbers other than those of the run that follows.
        progress=progress,
    ).draws
    draws, noises = search.collect(records.parameters), np.asarray(records.noise[:, 0])
    assert isinstance(draws, AtomDraws)
    thetas = [
        embed(network, prior, _ramps(draws, chain), data, float(noise))
        for chain, noise in enumerate(noises)
    ]
    dtype = jax.dtypes.canonicalize_dtype(float)
    return np.asarray(thetas, dtype), noises.astype(dtype)


def _ramps(draws: AtomDraws, chain: int) -> Ramps:
    used = chain, 0, np.flatnonzero(draws.weights[chain, 0])
    inputs = draws.inputs[used]
    directions = np.zeros((len(inputs), draws.columns))
    np.add.at(directions, (np.arange(len(inputs))[:, None], inputs), draws.slopes[used])
    return Ramps(directions, draws.low[used], draws.high[used])
