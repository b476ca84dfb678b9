"""Compile every model for an H100 on a machine that has none."""

import math
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding
from result_cache import Values

from accelerator_parts.contender import contender
from accelerator_parts.kernel_count import count_kernels
from jaxbnn.core import devices, draw_groups
from jaxbnn.core.data import Data
from jaxbnn.core.draws import apply_draw
from jaxbnn.core.program import Program
from jaxbnn.engine import compiled
from jaxbnn.engine.layout import CHAIN_AXIS, ByChains
from jaxbnn.fitting.fit import default_settings
from jaxbnn.models.hybrid.moves.corners import BLOCK
from jaxbnn.models.registry import model_of

PREDICTED_ROWS = 10**6
MEMORY = 84_942_979_072
JAX_SHARE = 0.75  # Of a card's memory, by default.
H100 = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info {{ major: 9 minor: 10 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 feature_extension: ACCELERATED_FEATURES }}
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: {MEMORY}  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}}
"""


class Job(NamedTuple):
    prior: str
    rows: int
    inputs: int


JOBS = [
    Job("hybrid", 1000, 10),
    Job("hybrid", 100_000, 10),
    Job("atoms", 1000, 1),
    Job("atoms", 1000, 3),
    Job("mixture", 1000, 1),
    Job("adaptive", 1000, 1),
    Job("horseshoe", 1000, 10),
]


def compiler_process(folder: Path) -> ProcessPoolExecutor:
    """A process that has XLA's GPU compiler, which is installed on first use."""
    jaxlib = version("jaxlib")
    target = folder.resolve() / f"cuda-{jaxlib}-{sys.implementation.cache_tag}"
    if not target.is_dir():
        plugin = [f"jax-cuda12-{part}=={jaxlib}" for part in ("plugin", "pjrt")]
        packages, unfinished = [*plugin, "nvidia-cuda-nvcc-cu12"], target.with_name("unfinished")
        options = ["--quiet", "--no-deps", "--upgrade", "--target", unfinished]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *packages], check=True)
        unfinished.rename(target)
    variables = {
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={target / 'nvidia' / 'cuda_nvcc'}",
    }
    return contender(variables, packages=[str(target)])


def compile_job(job: Job) -> Values:
    """The default fit's start, warm-up, sampling and prediction. Every optional round counts."""
    with _as_if_on_the_card() as layout:
        settings = default_settings(job.rows, job.inputs, prior=job.prior)
        model, rng = model_of(settings), np.random.default_rng(0)
        x, y = rng.random((job.rows, job.inputs), np.float32), rng.random(job.rows, np.float32)
        data, program = Data(x, y, np.float32(1)), model.program(settings)
        costs, origins = [], None
        if pilot := program.pilot:
            found = _run(pilot.program, layout, data, None, settings.chains, pilot.warmup, 1, costs)
            origins = pilot.hand_over(found, data) if pilot.hand_over else _only(found.parameters)
        lengths = settings.chains, settings.warmup, settings.draws
        records = _run(program, layout, data, origins, *lengths, costs)
        groups = model.collect(settings, records.parameters).groups
        block = np.zeros((draw_groups.rows_at_once(), job.inputs))
        with jax.enable_x64(groups.needs_float64):
            given = _shapes(((groups.groups[0], None), block), layout, jax.P())
            call = draw_groups.evaluator("gpu").lower(apply_draw, True, *given).compile()
    kernels, sizes = zip(*costs, strict=True)
    calls = len(groups.groups) * math.ceil(PREDICTED_ROWS / len(block))
    return job._asdict() | {
        "chains": settings.chains,
        "million kernels": sum(kernels) / 1e6,
        "peak GB": max(sizes) / 1e9,
        "kernels to predict": f"{calls * count_kernels(call.as_text(), {}):,}",
        "GB to predict": _peak(call) / 1e9,
    }


@contextmanager
def _as_if_on_the_card() -> Iterator[ByChains]:
    jax.devices()  # This loads the plugin.
    card = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1")
    with mock.patch.multiple(
        devices,
        available_devices=lambda: card.devices,
        device_bytes=lambda: JAX_SHARE * MEMORY,
    ):
        yield ByChains(Mesh(card.devices, (CHAIN_AXIS,)), vectorise=True)


def _run(
    program: Program,
    layout: ByChains,
    data: Data,
    origins: Any,
    chains: int,
    warmup: int,
    draws: int,
    costs: list[tuple[int, int]],
) -> Any:
    """Add each stage's kernels and bytes to `costs`. Return made-up records of the right form."""
    own, repeats = jax.P(CHAIN_AXIS), _repeats(program)
    with jax.enable_x64(program.needs_float64):
        keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), chains))
        keys, origins = _shapes((keys, origins), layout, own)
        prepared = _shapes(program.prepare(data), layout, jax.P())
        start = compiled.compile_start(program, layout).lower(keys, origins, prepared).compile()
        costs.append((count_kernels(start.as_text(), repeats), _peak(start)))
        states, chunks = _shapes(start.out_info[0], layout, own), {}
        for stage in program.stages(warmup, draws):
            if stage.step not in chunks:
                given = keys, states, prepared, 1, 1, *compiled.phases(stage)
                chunk = compiled.compile_chunk(program, stage.step, layout).lower(*given).compile()
                chunks[stage.step] = chunk, count_kernels(chunk.as_text(), repeats)
            chunk, kernels = chunks[stage.step]
            costs.append((stage.repeats * kernels, _peak(chunk)))
    return jax.tree.map(
        lambda leaf: np.ones((chains, draws, *leaf.shape[2:]), leaf.dtype), chunk.out_info[1]
    )


def _repeats(program: Any) -> dict[str, int]:
    """The most turns of the hybrid's loop over blocks."""
    if not hasattr(program, "visits"):
        return {}
    return {"blocks": min(program.visits, program.density.slots) // BLOCK}


def _only(parameters: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[:, 0], parameters)


def _shapes(tree: Any, layout: ByChains, spec: jax.P) -> Any:
    sharding = NamedSharding(layout.mesh, spec)
    return jax.tree.map(
        lambda leaf: leaf.update(sharding=sharding), jax.eval_shape(lambda t: t, tree)
    )


def _peak(executable: Any) -> int:
    sizes = executable.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes
