"""Run a program's stages for all chains, chunk by chunk."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from jaxbnn.engine.compiled import (
    CHAINS,
    LONGEST_CHUNK,
    SHARED,
    chain_keys,
    compile_chunk,
    compile_start,
    compile_together,
)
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
    program: Program,
    data: Data,
    *,
    chains: int,
    warmup: int,
    draws: int,
    seed: int,
    progress: bool,
    origins: Any = None,
) -> Run:
    """`origins`, if given, are the chains' starting points: arrays with a leading chain axis."""
    mesh = chain_mesh(chains)
    layout = mesh, should_vectorise(mesh)
    stages = program.stages(warmup, draws)
    kept: list[Record] = []
    with (
        jax.enable_x64(program.needs_float64 or jax.enable_x64.value),
        # Every core already runs a chain, and LAPACK's threads would spin waiting for one.
        threadpool_limits(1, "blas"),
        progress_bar(sum(stage.repeats for stage in stages), progress) as advance,
    ):
        keys = chain_keys(seed, chains, mesh)
        prepared = jax.device_put(program.prepare(data), NamedSharding(mesh, SHARED))
        origins = jax.tree.map(lambda leaf: leaf[np.arange(len(keys)) % chains], origins)
        begin = compile_start(program, *layout)
        shapes, _ = begin.eval_shape(keys, prepared, origins)
        chunks = {stage.step: compile_chunk(program, stage.step, *layout) for stage in stages}
        calls = [(chunk, keys, shapes, prepared, 1, 0) for chunk in chunks.values()]
        compile_together([(begin, keys, prepared, origins), *calls])
        states, start = jax.block_until_ready(begin(keys, prepared, origins))
        iteration, has_mixed = 1, False
        chunk_lengths: dict[Any, int] = {}
        for stage in stages:
            if stage.is_optional and (has_mixed or program.has_mixed(_thinned(kept, draws))):
                has_mixed = True
                advance(stage.label, stage.repeats)
                continue
            chunk = chunks[stage.step]
            end = iteration + stage.repeats
            while iteration < end:
                count = min(chunk_lengths.get(stage.step, 1), end - iteration)
                began = time.perf_counter()
                before = jax.tree.map(np.array, states) if program.can_grow else None
                states, records = jax.block_until_ready(
                    chunk(keys, states, prepared, iteration, count)
                )
                if program.can_grow and program.is_outgrown(states):
                    # Growing at the very step that needs it keeps draws independent of chunking.
                    chunk_lengths[stage.step] = 1
                    before = program.grow(before) if count == 1 else before
                    states = jax.device_put(before, NamedSharding(mesh, CHAINS))
                    continue
                affordable = CHUNK_SECONDS * count / (time.perf_counter() - began)
                longest = min(2 * chunk_lengths.get(stage.step, LONGEST_CHUNK), LONGEST_CHUNK)
                chunk_lengths[stage.step] = int(np.clip(affordable, 1, longest))
                if stage.keep:
                    kept.append(_to_host(records, np.s_[:chains, :count]))
                iteration += count
                advance(stage.label, count)
    return Run(_to_host(start, np.s_[:chains]), _thinned(kept, draws))


def _to_host(records: Record, index: Any) -> Record:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index].copy(), records)


def _thinned(chunks: list[Record], draws: int) -> Record:
    """`draws` evenly spaced records. The first quarter of a lengthened run counts as warm-up."""
    records = jax.tree.map(_join_chunks, *chunks)
    made = records.noise.shape[1]
    chosen = np.linspace(made - 1, min(made // 4, made - draws), draws).round().astype(int)[::-1]
    return records if made == draws else jax.tree.map(lambda leaf: leaf[:, chosen], records)


def _join_chunks(*parts: NDArray) -> NDArray:
    """Concatenate along the draws, padding with zeros those made before the chains grew."""
    final = parts[-1].shape[2:]
    return np.concatenate(
        [
            np.pad(part, [(0, 0), (0, 0), *((0, n) for n in np.subtract(final, part.shape[2:]))])
            for part in parts
        ],
        axis=1,
    )
