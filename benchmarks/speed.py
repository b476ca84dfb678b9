"""Cost of a gradient step: jaxbnn's SGHMC beside `blackjax.sghmc` on a pytree.

    python benchmarks/speed.py [--repeats 7]

All three contenders sample the same network, mixture prior and data at the same batch size.
jaxbnn is timed as `fit` runs it, indicator draws, monitoring and stored draws included.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jax.sharding import NamedSharding
from rich.console import Console
from rich.table import Table

import jaxbnn
from jaxbnn import lazy
from jaxbnn.engine.compiled import CHAINS, compile_chunk, compile_start
from jaxbnn.engine.devices import available_devices, chain_mesh, should_vectorise
from jaxbnn.engine.loop import chain_keys
from jaxbnn.model import Data, Model

ROWS, NOISE = 8192, 0.2
PRIOR = jaxbnn.priors.Mixture()
INTEGRATION_STEPS = 10  # BlackJAX's default.


class Case(NamedTuple):
    width: int
    depth: int
    batch_size: int
    chains: int
    gradients: int  # A chain, in one timed call.


CASES = [
    Case(32, 3, 128, 8, 1500),
    Case(32, 3, 256, 4, 1500),  # The default dense fit.
    Case(64, 4, 256, 8, 300),
    Case(200, 5, 256, 4, 150),
]


def ours(case: Case, data: Data) -> Callable[[], object]:
    sampler = jaxbnn.samplers.CoinSGHMC(start_steps=20)
    model = Model(jaxbnn.Network(1, case.depth, case.width), PRIOR, ROWS, learns_noise=False)
    program = sampler.program(model, case.batch_size)
    mesh = chain_mesh(case.chains)
    keys = chain_keys(0, case.chains, mesh)
    layout = mesh, should_vectorise(mesh)
    tune, *_, sample = program.stages(warmup=0, draws=1)
    states, _ = compile_start(program, *layout)(keys, data)
    states, _ = compile_chunk(program, tune.step, *layout)(keys, states, data, 1, 1)
    jax.block_until_ready(states)
    chunk = compile_chunk(program, sample.step, *layout)
    return lambda: chunk(keys, states, data, 2, case.gradients // sampler.thin)[0].state.position


def stock(case: Case, data: Data, sharded: bool) -> Callable[[], object]:
    """BlackJAX as its documentation uses it: a pytree, `grad_estimator`, `scan` and `vmap`."""

    def log_prior(layers):
        def mixture(leaf):
            spike = math.log1p(-PRIOR.slab_probability) + norm.logpdf(leaf, 0, PRIOR.spike_scale)
            slab = math.log(PRIOR.slab_probability) + norm.logpdf(leaf, 0, PRIOR.slab_scale)
            return jnp.logaddexp(spike, slab).sum()

        return sum(map(mixture, jax.tree.leaves(layers)))

    def log_likelihood(layers, example):
        activations, y = example
        for weights, biases in layers[:-1]:
            activations = jax.nn.relu(activations @ weights + biases)
        weights, biases = layers[-1]
        return norm.logpdf(y, (activations @ weights + biases)[0], NOISE)

    blackjax = lazy.blackjax()
    estimator = blackjax.sgmcmc.gradients.grad_estimator(log_prior, log_likelihood, ROWS)
    sghmc = blackjax.sghmc(estimator, INTEGRATION_STEPS)

    def chain(key, layers, x, y):
        def step(layers, key):
            batch_key, step_key = jax.random.split(key)
            rows = jax.random.randint(batch_key, (case.batch_size,), 0, ROWS)
            return sghmc.step(step_key, layers, (x[rows], y[rows]), 1e-5), None

        keys = jax.random.split(key, case.gradients // INTEGRATION_STEPS)
        return jax.lax.scan(step, layers, keys)[0]

    rng = np.random.default_rng(0)
    layers = [
        (
            jnp.asarray(rng.normal(0, fan_in**-0.5, (case.chains, fan_in, fan_out))),
            jnp.zeros((case.chains, fan_out)),
        )
        for fan_in, fan_out in pairwise([1, *[case.width] * case.depth, 1])
    ]
    keys = jax.random.split(jax.random.key(0), case.chains)
    run = jax.vmap(chain, (0, 0, None, None))
    mesh = chain_mesh(case.chains)
    if sharded and case.chains % mesh.size:
        mesh = jax.sharding.Mesh(mesh.devices[: math.gcd(case.chains, mesh.size)], mesh.axis_names)
    if sharded:
        specs = (CHAINS, CHAINS, jax.P(), jax.P())
        run = jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=CHAINS, check_vma=False)
        keys, layers = jax.device_put((keys, layers), NamedSharding(mesh, CHAINS))
    compiled = jax.jit(run)
    return lambda: compiled(keys, layers, data.x, data.y)


def seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    result = jax.block_until_ready(run())
    elapsed = time.perf_counter() - began
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
        raise RuntimeError("A contender diverged, so its timing means nothing.")
    return elapsed


def spread(values: list[float], digits: int) -> str:
    median = statistics.median(values)
    return f"{median:.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=7)
    repeats = max(1, parser.parse_args().repeats)
    devices = available_devices()
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=ROWS))
    y = np.sin(2 * x) + NOISE * rng.normal(size=ROWS)
    data = Data(jnp.asarray(x[:, None]), jnp.asarray(y), jnp.asarray(NOISE, float))

    table = Table(
        *("width x depth, batch, chains", "jaxbnn", "BlackJAX", "sharded"),
        *("speed-up", "over sharded", "compile s"),
        title="Microseconds a gradient and chain: median (range)",
        caption=f"jax {jax.__version__}, blackjax {lazy.blackjax().__version__}, "
        f"{len(devices)} x {devices[0].device_kind}, {repeats} interleaved repeats",
    )
    for case in CASES:
        runs = [ours(case, data), stock(case, data, False), stock(case, data, True)]
        first_calls = [seconds(run) for run in runs]
        # Interleaving lets each ratio compare calls made under the same load.
        times = np.array([[seconds(run) for run in runs] for _ in range(repeats)])
        costs = 1e6 * times / (case.gradients * case.chains)
        table.add_row(
            f"{case.width} x {case.depth}, {case.batch_size}, {case.chains}",
            *(f"{cost:.1f}" for cost in np.median(costs, axis=0)),
            *(spread(list(costs[:, peer] / costs[:, 0]), 2) for peer in (1, 2)),
            " / ".join(f"{extra:.1f}" for extra in first_calls - np.median(times, axis=0)),
        )
    Console(width=130).print(table)


if __name__ == "__main__":
    main()
