"""A posterior's draws as one function in pure JAX."""

from collections.abc import Callable, Sequence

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
    pooled = jax.tree.map(np.concatenate, ([own.compact() for own in functions], shape, noise))

    def function(x: ArrayLike) -> Array:
        x = jnp.asarray(x, float)
        x = x[:, None] if x.ndim == 1 and columns == 1 else x
        if x.shape[1:] != (columns,):
            raise ValueError(f"x has shape {x.shape}. Pass (rows, {columns}), even for one row.")
        inputs = (encoding.expand(x[:, used]) - scaling.x_centre) * scaling.x_factor  # type: ignore[arg-type]

        def curve(own: tuple) -> Array:
            draws, shape, noise = own
            (f, own_noise), *others = (draw.apply(inputs) for draw in draws)
            if others:
                f = jnp.stack([f, *(other.f for other in others)], axis=-1)
            if noise is None:
                noise = scaling.y_scale * own_noise
            return likelihood.curve(scaling.y_centre + scaling.y_scale * f, noise, shape)

        values = together.each(curve, pooled, devices.should_vectorise())
        return values.reshape(*leading, *values.shape[1:])

    return function
