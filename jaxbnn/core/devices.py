"""Which devices run the chains."""

import contextlib
import os

import jax
import numpy as np

from jaxbnn.support.allowance import host_bytes, usable_cores

# Every further chain adds draws, which each prediction must then evaluate.
LEAST_CHAINS, MOST_CPU_CHAINS, MOST_CHAINS_A_DEVICE = 4, 8, 32
ROWS_A_DEVICE = 2**22  # Summed over its chains, each of which holds arrays as long as the table.
WORKING_SHARE = 1 / 8  # Of a device's memory, for a pass over rows. The rest is its reserve.
ON_A_GPU = {
    "xla_gpu_deterministic_ops": True,  # A resumed fit must repeat every rounding.
    "xla_gpu_enable_triton_gemm": False,  # It cannot tile some of the atoms' float64 products.
    "xla_disable_hlo_passes": "triton-softmax-rewriter",  # Nor a join with a broadcast part.
}


def available_devices() -> list[jax.Device]:
    """All processes' devices, after asking for one CPU device a core if that is still possible."""
    user_chose = jax.config.values["jax_num_cpu_devices"] > 0 or (
        "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    )
    if not user_chose:
        with contextlib.suppress(RuntimeError):  # JAX is already initialised.
            jax.config.update("jax_num_cpu_devices", usable_cores())
    return jax.devices()


def has_accelerator() -> bool:
    return available_devices()[0].platform != "cpu"


def default_chains(rows: int) -> int:
    """Enough chains to fill the devices, and at least four so that they can be compared."""
    devices = len(available_devices())
    if has_accelerator():
        return devices * int(np.clip(ROWS_A_DEVICE // rows, LEAST_CHAINS, MOST_CHAINS_A_DEVICE))
    return int(np.clip(devices, LEAST_CHAINS, MOST_CPU_CHAINS))


def for_chains(chains: int) -> list[jax.Device]:
    """The fewest devices that run `chains` chains in the least time."""
    devices = available_devices()
    if jax.process_count() > 1:  # Each must take part.
        return devices
    chains_a_device = -(-chains // len(devices))
    return devices[: -(-chains // chains_a_device)]


def should_vectorise() -> bool:
    """Whether to vmap a device's chains.

    One chain already fills a CPU core. There vmap only evicts it from the cache, and makes
    every chain pay for both sides of a branch and for the longest NUTS trajectory.
    """
    return has_accelerator()


def compiler_options(platform: str, on_a_cpu: dict | None = None) -> dict | None:
    return {"cpu": on_a_cpu, "gpu": ON_A_GPU}.get(platform)


def device_bytes() -> float | None:
    """None for CPU devices, which share the host's memory."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def working_bytes() -> float:
    return WORKING_SHARE * (device_bytes() or host_bytes())
