"""The cost of a gradient. All contenders share a network, a mixture prior, data and batch size."""

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from markdown_text import markdown, section, spread
from result_cache import Values

import jaxbnn
from jaxbnn.core.data import Data
from jaxbnn.core.devices import has_accelerator
from jaxbnn.core.network import matmul
from jaxbnn.engine.compiled import chain_keys, compile_chunk, compile_start
from jaxbnn.engine.layout import ByChains
from jaxbnn.engine.loop import Engine
from jaxbnn.models.weights.state import WeightDensity
from speed_parts import stock
from speed_parts.harness import Bench, geometric_mean
from speed_parts.worker import stopwatch

ROWS, NOISE = 8192, 0.2
PRIOR = jaxbnn.priors.Mixture()
ACCELERATOR_CHAINS = 256
MOST_DIVERGED = 0.05  # Of the chains, which have no warm-up. Under vmap all cost the same.
SQUARES = 256, 1024, 2048  # The sides of the products whose best rate is XLA's peak.
PRODUCT_FLOPS = 5e10  # In one timed call.


class Case(NamedTuple):
    width: int
    depth: int
    batch_size: int
    chains: int
    gradients: int  # A chain, in one timed call.

    @property
    def units(self) -> list[int]:
        return [1, *[self.width] * self.depth, 1]

    @property
    def flops(self) -> int:
        """Of a gradient's products: one a layer forward, and two back, but one for the first."""
        return 2 * self.batch_size * (3 * sum(map(math.prod, pairwise(self.units))) - self.width)


CASES = [Case(32, 3, 128, 8, 1500), Case(64, 4, 256, 8, 300), Case(200, 5, 256, 4, 150)]


def ours(case: Case, data: Data, kind: type) -> Callable[[], Any]:
    """As `fit` runs it, with indicator draws, monitoring and stored draws."""
    sampler = kind(start_steps=20)
    model = WeightDensity(
        jaxbnn.Network(1, case.depth, case.width), PRIOR, ROWS, learns_noise=False
    )
    program = sampler.program(model, case.batch_size)
    layout = ByChains.of(case.chains)
    keys = chain_keys(0, case.chains, layout)
    origins = Engine().origins(program.pilot, data, case.chains, 0)
    tune, *_, sample = program.stages(warmup=0, draws=1)
    states, _ = compile_start(program, layout)(keys, layout.place_chains(origins), data)
    states, _ = compile_chunk(program, tune.step, layout)(keys, states, data, 1, 1)
    chunk = compile_chunk(program, sample.step, layout)
    iteration, count = 2, case.gradients // sampler.thin

    def run() -> Array:
        nonlocal states, iteration
        states, _ = chunk(keys, states, data, iteration, count)
        iteration += count
        return states.state.position

    jax.block_until_ready(states)
    return run


def blackjax_sghmc(case: Case, data: Data, sharded: bool) -> Callable[[], Any]:
    def log_prior(layers: stock.Layers) -> Array:
        def mixture(leaf: Array) -> Array:
            spike = math.log1p(-PRIOR.slab_probability) + norm.logpdf(leaf, 0, PRIOR.spike_scale)
            slab = math.log(PRIOR.slab_probability) + norm.logpdf(leaf, 0, PRIOR.slab_scale)
            return jnp.logaddexp(spike, slab).sum()

        return sum(map(mixture, jax.tree.leaves(layers)))

    def log_likelihood(layers: stock.Layers, row: tuple[Array, Array]) -> Array:
        return norm.logpdf(row[1], stock.apply(layers, row[0]), NOISE)

    steps = partial(
        stock.sghmc_steps,
        densities=(log_prior, log_likelihood),
        step_size=1e-5,
        batch_size=case.batch_size,
        gradients=case.gradients,
    )
    keys = jax.random.split(jax.random.key(0), case.chains)
    layers = jax.vmap(lambda key: stock.first_layers(key, case.units))(keys)
    run = stock.over_chains(lambda own, rows: steps(*own, rows), case.chains, sharded)
    return partial(run, (keys, layers), (data.x, data.y))


def products(side: int) -> tuple[Callable[[], Any], float]:
    """Float32 products of squares on every device, and their operations in all."""
    count, devices = math.ceil(PRODUCT_FLOPS / (2 * side**3)), jax.local_device_count()

    def power(matrix: Array, factor: Array) -> Array:
        return jax.lax.fori_loop(0, count, lambda _, own: matmul(own, factor), matrix)

    run = stock.over_chains(power, devices)
    arguments = jnp.ones((devices, side, side)), jnp.full((side, side), 1 / side)
    return partial(run, *arguments), 2.0 * side**3 * count * devices


def seconds(run: Callable[[], Any]) -> float:
    began = time.perf_counter()
    result = jax.block_until_ready(run())
    elapsed = time.perf_counter() - began
    finite = [np.isfinite(own).reshape(len(own), -1).all(axis=1) for own in jax.tree.leaves(result)]
    if 1 - np.all(finite, axis=0).mean() > MOST_DIVERGED:
        raise RuntimeError("A contender diverged, so its timing means nothing.")
    return elapsed


def time_gradients(index: int, repeats: int) -> Values:
    case = CASES[index]._replace(**{"chains": ACCELERATOR_CHAINS} if has_accelerator() else {})
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=ROWS))
    y = np.sin(2 * x) + NOISE * rng.normal(size=ROWS)
    data = Data(jnp.asarray(x[:, None]), jnp.asarray(y), jnp.asarray(NOISE, float))
    runs = {
        "coin_sghmc": ours(case, data, jaxbnn.samplers.CoinSGHMC),
        "sghmc": ours(case, data, jaxbnn.samplers.SGHMC),
        "BlackJAX": blackjax_sghmc(case, data, sharded=False),
        "sharded": blackjax_sghmc(case, data, sharded=True),
    }
    squares, compiling = [products(side) for side in SQUARES], {}
    for name, run in runs.items():
        with stopwatch() as first_call:
            seconds(run)
        compiling[name] = first_call["compiling"]
    for run, _ in squares:
        seconds(run)
    costs, peaks = {name: [] for name in runs}, []
    for _ in range(repeats):  # Interleaving lets each ratio compare calls under the same load.
        for name, run in runs.items():
            costs[name].append(seconds(run) / (case.gradients * case.chains))
        peaks.append(max(flops / seconds(run) for run, flops in squares))
    return {"chains": case.chains, "costs": costs, "peaks": peaks, "compiling": compiling}


def report(bench: Bench) -> str:
    costs_rows, ratio_rows, ratios = [], [], {"BlackJAX": [], "sharded": []}
    for index, case in enumerate(CASES):
        result = bench.measure(time_gradients, index=index, repeats=2 * len(bench.seeds) + 1)
        costs = {name: np.array(own) for name, own in result["costs"].items()}
        label = f"{case.width} x {case.depth}, {case.batch_size}, {result['chains']}"
        row = {"width x depth, batch, chains": label}
        compiling = " / ".join(f"{own:.1f}" for own in result["compiling"].values())
        medians = {name: 1e6 * np.median(own) for name, own in costs.items()}
        costs_rows.append(row | medians | {"seconds compiling": compiling})
        for peer, own in ratios.items():
            own.append(np.median(costs[peer] / costs["coin_sghmc"]))
            row[f"over {peer}"] = spread(costs[peer] / costs["coin_sghmc"])
        rates = case.flops / costs["coin_sghmc"]
        row |= {"GFLOP/s": np.median(rates) / 1e9, "XLA's peak": np.median(result["peaks"]) / 1e9}
        ratio_rows.append(row | {"share of the peak": spread(rates / result["peaks"])})
    means = " and ".join(f"{geometric_mean(own):.2f} over {peer}" for peer, own in ratios.items())
    return section(
        "Cost of a gradient",
        "Microseconds a gradient and chain:",
        markdown(costs_rows),
        "The speed of `coin_sghmc`, with the repeats' ranges:",
        markdown(ratio_rows),
        f"Geometric means: {means}.",
    )
