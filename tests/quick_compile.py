"""Less optimised compilation, for tiny models that take longer to compile than to run."""

from functools import cache

import jax
import jax.numpy as jnp


def quick_jit(function, level=0):
    return jax.jit(function, compiler_options=_options(level))


@cache
def _options(level):
    options = {"xla_backend_optimization_level": level, "xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(jnp.negative, compiler_options=options)(1)
    except jax.errors.JaxRuntimeError:  # XLA's options differ between versions.
        return None
    return options
