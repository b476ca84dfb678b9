"""Run a program's stages for all chains, chunk by chunk."""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding

from jaxbnn.engine.compiled import CHAINS, LONGEST_CHUNK, SHARED, compile_chunk, compile_start
from jaxbnn.engine.devices import chain_mesh, should_vectorise
from jaxbnn.engine.program import Program, Record
from jaxbnn.engine.progress import progress_bar
from jaxbnn.model import Data

CHUNK_SECONDS = 1.0  # Keeps progress and Ctrl-C responsive.


class Run(NamedTuple):
    """NumPy records, with leading axes (chains,) and (chains, draws)."""

    start: Record
    draws: Record


def run_chains(
    program: Program, data: Data, *, chains: int, warmup: int, draws: int, seed: int, progress: bool
) -> Run:
    mesh = chain_mesh(chains)
    vectorise = should_vectorise(mesh)
    keys = chain_keys(seed, chains, mesh)
    data = jax.device_put(data, NamedSharding(mesh, SHARED))
    stages = program.stages(warmup, draws)
    kept = []
    with progress_bar(sum(stage.repeats for stage in stages), progress) as advance:
        states, start = jax.block_until_ready(compile_start(program, mesh, vectorise)(keys, data))
        iteration = 1
        chunk_lengths: dict[Any, int] = {}
        for stage in stages:
            chunk = compile_chunk(program, stage.step, mesh, vectorise)
            end = iteration + stage.repeats
            while iteration < end:
                count = min(chunk_lengths.get(stage.step, 1), end - iteration)
                began = time.perf_counter()
                states, records = jax.block_until_ready(chunk(keys, states, data, iteration, count))
                affordable = CHUNK_SECONDS * count / (time.perf_counter() - began)
                chunk_lengths[stage.step] = int(np.clip(affordable, 1, LONGEST_CHUNK))
                if stage.keep:
                    kept.append(_to_host(records, np.s_[:chains, :count]))
                iteration += count
                advance(stage.label, count)
    stacked = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *kept)
    return Run(_to_host(start, np.s_[:chains]), stacked)


def chain_keys(seed: int, chains: int, mesh: Mesh) -> Array:
    """One key a chain, with spare chains so that every device has equally many."""
    # Other generators give different draws on different numbers of devices.
    root = jax.random.key(np.uint32(seed), impl="threefry2x32")
    keys = jax.vmap(jax.random.fold_in, (None, 0))(root, jnp.arange(chains + -chains % mesh.size))
    return jax.device_put(keys, NamedSharding(mesh, CHAINS))


def _to_host(records: Record, index: Any) -> Record:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index].copy(), records)
