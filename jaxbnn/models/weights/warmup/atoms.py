"""Starting points that already hold the jumps: a short `atoms` run, written into the network.

The run has no smooth background, whose fixed knots would make the chains' starts alike.
"""

from dataclasses import replace

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.engine.loop import Engine
from jaxbnn.fitting.settings import Settings
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.program import LARGEST_CAPACITY, ReversibleJump
from jaxbnn.models.atoms.state import AtomModel
from jaxbnn.models.weights.prior.base import WeightPrior
from jaxbnn.models.weights.sampler import StochasticGradient
from jaxbnn.models.weights.state import Data
from jaxbnn.models.weights.warmup.embedding import Ramps, embed, most_ramps


def sparse_start(
    settings: Settings, data: Data, seed: int, engine: Engine
) -> tuple[NDArray, NDArray] | None:
    """Each chain's first weights and noise, or None if the sampler makes its own start."""
    sampler, prior, network = settings.sampler, settings.prior, settings.network
    if not isinstance(sampler, StochasticGradient) or sampler.start != "atoms":
        return None
    assert isinstance(prior, WeightPrior) and network is not None
    capacity = np.clip(most_ramps(network, prior), ReversibleJump.capacity, LARGEST_CAPACITY)
    model = AtomModel(Atoms(), learns_noise=settings.noise is None)
    search = ReversibleJump(capacity=int(capacity), most_rounds=1)
    search = search.complete(settings.rows, settings.inputs, model.prior, None)
    program = replace(search.program(model, settings.rows), is_start=True)
    records = engine.search(program, data, settings.chains, sampler.start_steps or 0, seed)
    draws = AtomDraws.packed(settings.inputs, *records.parameters)
    noises = np.asarray(records.noise[:, 0])
    thetas = [
        embed(network, prior, _ramps(draws, chain), data, float(noise))
        for chain, noise in enumerate(noises)
    ]
    dtype = jax.dtypes.canonicalize_dtype(float)
    return np.asarray(thetas, dtype), noises.astype(dtype)


def _ramps(draws: AtomDraws, chain: int) -> Ramps:
    used = chain, 0, np.flatnonzero(draws.weights[chain, 0])
    return Ramps(draws.directions[used], draws.low[used], draws.high[used])
