"""A posterior's draws as one function in pure JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxbnn.core import devices, together
from jaxbnn.core.draws import Draws
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.scaling import Scaling
from jaxbnn.tables.encoding import Encoding


def as_function(
    functions: Sequence[Draws],
    encoding: Encoding,
    scaling: Scaling,
    likelihood: Likelihood,
    shape: NDArray | None,
    noise: NDArray | None,
) -> Callable[[ArrayLike], Array]:
    """`noise` is each draw's, or None to take the draws' own at each row."""
    leading, columns = jax.tree.leaves(functions)[0].shape[:2], len(encoding.columns)
    used = np.unique(encoding.sources)
    parts = [(own.compact(), own.level_effects) for own in functions]
    pooled = jax.tree.map(np.concatenate, (parts, shape, noise))

    def function(x: ArrayLike) -> Array:
        x = jnp.asarray(x, float)
        x = x[:, None] if x.ndim == 1 and columns == 1 else x
        if x.shape[1:] != (columns,):
            raise ValueError(f"x has shape {x.shape}. Pass (rows, {columns}), even for one row.")
        codes: Any = x[:, used]
        inputs: Any = (encoding.expand(codes) - scaling.x_centre) * scaling.x_factor

        def curve(own: tuple) -> Array:
            parts, shape, noise = own
            outputs = [(*draw.apply(inputs), effects) for draw, effects in parts]
            f, *others = (encoding.plus_effects(f, effects, codes) for f, _, effects in outputs)
            if others:
                f = jnp.stack([f, *others], axis=-1)
            if noise is None:
                noise = scaling.y_scale * outputs[0][1]
            return likelihood.curve(scaling.y_centre + scaling.y_scale * f, noise, shape)

        values = together.each(curve, pooled, devices.should_vectorise())
        return values.reshape(*leading, *values.shape[1:])

    return function
