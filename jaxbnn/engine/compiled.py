"""Compile one chain's function for many chains on many devices."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxbnn.engine.devices import CHAIN_AXIS
from jaxbnn.engine.program import Program
from jaxbnn.model import Data

LONGEST_CHUNK = 32  # Steps between visits to the host.
CHAINS, SHARED = P(CHAIN_AXIS), P()


@lru_cache(maxsize=32)
def compile_start(program: Program, mesh: Mesh) -> Callable:
    """(chain keys, data) -> (states, records)."""

    def start(keys: Array, data: Data) -> Any:
        return jax.vmap(program.start, (0, None))(_at_iteration(keys, 0), data)

    return _shard(start, mesh, (CHAINS, SHARED))


@lru_cache(maxsize=96)
def compile_chunk(program: Program, step: Callable, mesh: Mesh) -> Callable:
    """(chain keys, states, data, first iteration, count) -> (states, records).

    Records fill the first `count` of LONGEST_CHUNK slots. The count is traced and keys depend
    on the iteration alone, so neither the compiled code nor the draws depend on the chunking.
    """
    step_chains = jax.vmap(partial(step, program), (0, 0, None))

    def chunk(keys: Array, states: Any, data: Data, first: Array, count: Array) -> Any:
        def advance(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            states, slots = carry
            states, records = step_chains(_at_iteration(keys, first + index), states, data)
            return states, jax.tree.map(lambda all, one: all.at[:, index].set(one), slots, records)

        slots = jax.tree.map(
            lambda leaf: jnp.zeros((len(keys), LONGEST_CHUNK, *leaf.shape[1:]), leaf.dtype),
            jax.eval_shape(step_chains, keys, states, data)[1],
        )
        return jax.lax.fori_loop(0, count, advance, (states, slots))

    step_chains = jax.jit(step_chains)  # So that `eval_shape` and the loop share one trace.
    return _shard(chunk, mesh, (CHAINS, CHAINS, SHARED, SHARED, SHARED))


def _at_iteration(keys: Array, iteration: Array | int) -> Array:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, iteration)


def _shard(function: Callable, mesh: Mesh, in_specs: tuple[P, ...]) -> Callable:
    # Chains never communicate; checking would make constant loop carries need casts.
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=CHAINS, check_vma=False)
    )
