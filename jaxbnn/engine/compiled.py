"""Compile one chain's function for many chains on many devices."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxbnn.engine.devices import CHAIN_AXIS
from jaxbnn.engine.program import Program
from jaxbnn.model import Data

LONGEST_CHUNK = 32  # Steps between visits to the host.
CHAINS, SHARED = P(CHAIN_AXIS), P()


def chain_keys(seed: int, chains: int, mesh: Mesh) -> Array:
    """One key a chain, with spare chains so that every device has equally many."""
    return _keys(np.uint32(seed), chains + -chains % mesh.size, mesh)


@partial(jax.jit, static_argnums=(1, 2))
def _keys(seed: Array, count: int, mesh: Mesh) -> Array:
    # Other generators give different draws on different numbers of devices.
    root = jax.random.key(seed, impl="threefry2x32")
    keys = jax.vmap(jax.random.fold_in, (None, 0))(root, jnp.arange(count))
    return jax.lax.with_sharding_constraint(keys, NamedSharding(mesh, CHAINS))


def compile_together(calls: Iterable[tuple[Any, ...]]) -> None:
    """Compile each (function, *arguments). XLA does much of that on one core, so use threads."""
    with ThreadPoolExecutor() as pool:
        # Tracing holds the interpreter's lock, so it stays here, and keeps JAX's local settings.
        is_x64, pending = jax.enable_x64.value, []
        for function, *arguments in calls:
            lowered = function.lower(*arguments)
            pending.append(pool.submit(jax.enable_x64(is_x64)(lowered.compile)))
        for compilation in pending:
            compilation.result()


@lru_cache(maxsize=32)
def compile_start(program: Program, mesh: Mesh, vectorise: bool) -> Any:
    """(chain keys, data, chain origins if any) -> (states, records)."""

    def start(key: Array, origin: Any, data: Data) -> Any:
        key = jax.random.fold_in(key, 0)
        first = (
            program.start(key, data) if origin is None else program.start_from(key, origin, data)
        )
        # A weak type would harden in the first step, and every stage would be compiled twice.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), first)

    sharded = _over_chains(start, (CHAINS, CHAINS, SHARED), mesh, vectorise)
    return jax.jit(
        lambda keys, data, origins=None: sharded(keys, origins, data),
        out_shardings=NamedSharding(mesh, CHAINS),
        compiler_options=program.compiler_options,
    )


@lru_cache(maxsize=96)
def compile_chunk(program: Program, step: Callable, mesh: Mesh, vectorise: bool) -> Callable:
    """(chain keys, states, data, first iteration, count) -> (states, records).

    The states are donated, and cannot be used again.
    Records fill the first `count` of LONGEST_CHUNK slots. The count is traced and keys depend
    on the iteration alone, so neither the compiled code nor the draws depend on the chunking.
    """
    traced_step = jax.jit(partial(step, program))  # `eval_shape` and the loop share one trace.

    def chunk(key: Array, state: Any, data: Data, first: Array, count: Array) -> Any:
        def advance(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            state, slots = carry
            state, record = traced_step(jax.random.fold_in(key, first + index), state, data)
            return state, jax.tree.map(lambda slot, new: slot.at[index].set(new), slots, record)

        slots = jax.tree.map(
            lambda leaf: jnp.zeros((LONGEST_CHUNK, *leaf.shape), leaf.dtype),
            jax.eval_shape(traced_step, key, state, data)[1],
        )
        return jax.lax.fori_loop(0, count, advance, (state, slots))

    sharded = _over_chains(chunk, (CHAINS, CHAINS, SHARED, SHARED, SHARED), mesh, vectorise)
    return jax.jit(
        sharded,
        donate_argnums=1,
        out_shardings=NamedSharding(mesh, CHAINS),
        compiler_options=program.compiler_options,
    )


def _over_chains(function: Callable, specs: tuple[P, ...], mesh: Mesh, vectorise: bool) -> Callable:
    """Shard chains over devices. Each device vmaps its own, or runs them one after another."""
    mapped = specs.count(CHAINS)

    def on_device(*arguments: Any) -> Any:
        def one_chain(own: tuple) -> Any:
            # For BlackJAX's products and a custom network's. Ours ask for it themselves.
            with jax.default_matmul_precision("highest"):
                return function(*own, *arguments[mapped:])

        if vectorise:
            return jax.vmap(one_chain)(arguments[:mapped])
        return jax.lax.map(one_chain, arguments[:mapped])

    # Chains never communicate; checking would make constant loop carries need casts.
    return jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=CHAINS, check_vma=False)
