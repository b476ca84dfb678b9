"""A user's own function of any pytree, seen by the samplers as one flat parameter vector."""

import math
from collections.abc import Callable
from dataclasses import asdict
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key
from jaxbnn.core.devices import available_devices
from jaxbnn.core.network import Network

PROBE_ROWS = 13
PROBE_TOLERANCE = 1e-3  # Of the largest output: far above rounding on other hardware.


class CustomNetwork:
    """A regression function of your own, for `fit(x, y, network=...)`.

    `theta` holds the parameters' leaves in JAX's order, each row by row, and the prior applies
    to every entry. Fits with the same object share their compiled code.

    Parameters
    ----------
    apply
        `apply(params, x)` maps inputs of shape (rows, inputs) to values of shape (rows,). It
        must be pure and differentiable, and treat each row on its own.
    init
        `init(rng_key)` returns `params`, any pytree of floating-point arrays. Each chain calls
        it with a key of its own, and optimises from there.

    Examples
    --------
    >>> line = jaxbnn.CustomNetwork(lambda w, x: w[0] + w[1] * x[:, 0], lambda key: jnp.zeros(2))
    >>> posterior = jaxbnn.fit(x, y, network=line)
    """

    def __init__(self, apply: Callable[[Any, Array], Array], init: Callable[[Array], Any]) -> None:
        for call, function in (("apply(params, x)", apply), ("init(rng_key)", init)):
            if not callable(function):
                raise ValueError(f"Give a function {call}, not a {type(function).__name__}.")
        self._apply, self._init = apply, init
        leaves, self._structure = jax.tree.flatten_with_path(_abstract_params(init))
        self._paths = [f"params{jax.tree_util.keystr(path)}" for path, _ in leaves]
        self.shapes: list[tuple[int, ...]] = [leaf.shape for _, leaf in leaves]
        for path, (_, leaf) in zip(self._paths, leaves, strict=True):
            if not jnp.issubdtype(leaf.dtype, jnp.floating):
                raise ValueError(
                    f"init returned {path} of type {leaf.dtype}, but only floating-point values "
                    "can be sampled. Convert it, or keep it out of params and use it in apply."
                )
        if self.size == 0:
            raise ValueError("init returned no parameters, so there is nothing to sample.")

    @property
    def size(self) -> int:
        """The number T of parameters."""
        return sum(map(math.prod, self.shapes))

    def unflatten(self, theta: ArrayLike) -> Any:
        """Turn (..., T) values into `params`. Leading axes, such as (chains, draws), are kept."""
        # NumPy draws stay NumPy, which also keeps float64 ones from being rounded.
        values = theta if isinstance(theta, np.ndarray) else jnp.asarray(theta)
        if values.shape[-1:] != (self.size,):
            raise ValueError(
                f"theta must have shape (..., {self.size}) for this network, got {values.shape}."
            )
        ends = list(accumulate(map(math.prod, self.shapes)))
        parts = (np if isinstance(values, np.ndarray) else jnp).split(values, ends[:-1], axis=-1)
        leaves = [
            part.reshape(values.shape[:-1] + shape)
            for part, shape in zip(parts, self.shapes, strict=True)
        ]
        return jax.tree.unflatten(self._structure, leaves)

    def flatten(self, params: Any) -> Array:
        """Join one set of `params` into `theta`."""
        leaves, structure = jax.tree.flatten(params)
        shapes = [jnp.shape(leaf) for leaf in leaves]
        if (structure, shapes) != (self._structure, self.shapes):
            raise ValueError(
                f"params must be laid out as init returns them, {self._structure} with shapes "
                f"{self.shapes}, got {structure} with shapes {shapes}."
            )
        return jnp.concatenate([jnp.asarray(leaf, float).ravel() for leaf in leaves])

    def init(self, rng_key: Key) -> Array:
        """A `theta` from your `init`."""
        return self.flatten(self._init(rng_key))

    def apply(self, theta: ArrayLike, x: ArrayLike) -> Array:
        """Evaluate your function: (T,), (m, inputs) -> (m,). One input may be given as (m,)."""
        theta, x = jnp.asarray(theta, float), jnp.asarray(x, float)
        if theta.shape != (self.size,):
            raise ValueError(
                f"theta must have shape ({self.size},) for this network, got {theta.shape}. "
                "Use jax.vmap to apply several at once."
            )
        if x.ndim not in (1, 2):
            raise ValueError(f"x must have shape (rows,) or (rows, inputs), got {x.shape}.")
        # As in `network.matmul`: accelerators would otherwise round products to a few digits.
        with jax.default_matmul_precision("highest"):
            outputs = self._apply(self.unflatten(theta), x[:, None] if x.ndim == 1 else x)
        return _one_value_a_row(outputs, len(x)).astype(theta.dtype)

    def __repr__(self) -> str:
        name = getattr(self._apply, "__name__", type(self._apply).__name__)
        return f"<CustomNetwork: {name}, {self.size} parameters>"


AnyNetwork = Network | CustomNetwork


class _WrongOutput(ValueError):
    """Told apart from the errors that the user's own code raises."""


def check_is_network(network: object) -> None:
    if not isinstance(network, AnyNetwork):
        raise ValueError(
            f"network must be a jaxbnn.Network or a jaxbnn.CustomNetwork, got {network!r}."
        )


def check_apply(network: CustomNetwork, inputs: int) -> None:
    """Trace the function in each way that samplers will, so that it fails before they start."""

    def differentiate(theta: Array, x: Array) -> Array:
        _, forward = jax.linearize(lambda theta: network.apply(theta, x), theta)
        return jax.linear_transpose(forward, theta)(jax.jvp(forward, (theta,), (theta,))[1])[0]

    dtype = jax.dtypes.canonicalize_dtype(float)
    theta = jax.ShapeDtypeStruct((network.size,), dtype)
    # More rows than inputs, so that a sum over the wrong axis shows.
    for rows in (inputs + PROBE_ROWS, 1):
        x = jax.ShapeDtypeStruct((rows, inputs), dtype)
        for verb, function in (("trace", network.apply), ("differentiate", differentiate)):
            try:
                jax.eval_shape(function, theta, x)
            except _WrongOutput as error:
                raise ValueError(str(error)) from None
            except Exception as error:
                raise ValueError(
                    f"JAX could not {verb} apply(params, x) for x of shape {x.shape} "
                    f"({_first_line(error)}). It must take any number of rows of {inputs} "
                    "input column(s), and work under jax.jit, jax.grad and jax.jvp."
                ) from error


def describe_network(network: AnyNetwork) -> dict[str, Any]:
    """The architecture as plain JSON values. A custom network's code is no part of them."""
    if isinstance(network, Network):
        return asdict(network)
    return {"leaves": dict(zip(network._paths, map(list, network.shapes), strict=True))}


def record_network(network: AnyNetwork, theta: NDArray, inputs: int) -> dict[str, Any]:
    """What a file keeps of a network: for a custom one, also a few outputs to know it by."""
    record = describe_network(network)
    if isinstance(network, CustomNetwork):
        record |= {"inputs": inputs, "probe": _probe(network, theta, inputs).tolist()}
    return record


def restore_network(
    record: dict[str, Any], theta: NDArray, given: CustomNetwork | None
) -> AnyNetwork:
    """The network that `record_network` described. A custom one must be `given` again."""
    if "leaves" not in record:
        if given is not None:
            raise ValueError("This file holds its own network. Leave network out.")
        return Network(**record)
    if not isinstance(given, CustomNetwork):
        raise ValueError(
            "This posterior was fitted with a CustomNetwork, and files hold no code. Pass the same "
            "one again: jaxbnn.load(path, network=jaxbnn.CustomNetwork(apply, init))."
        )
    leaves = describe_network(given)["leaves"]
    if list(leaves.items()) != list(record["leaves"].items()):
        raise ValueError(
            f"The saved parameters have shapes {record['leaves']}, but this network's have "
            f"{leaves}. Pass the network that was fitted."
        )
    check_apply(given, record["inputs"])
    saved, found = np.array(record["probe"]), _probe(given, theta, record["inputs"])
    if np.abs(found - saved).max() > PROBE_TOLERANCE * np.abs(saved).max():
        raise ValueError(
            "This network's apply gives other values than the one that was fitted, so the saved "
            "draws do not belong to it. Pass the network that was fitted, or fit again."
        )
    return given


def _probe(network: CustomNetwork, theta: NDArray, inputs: int) -> NDArray:
    """One draw's outputs at fixed inputs of both signs, and 0 where they are not finite."""
    available_devices()  # The first array fixes them, and a fit may follow.
    waves = np.sin(np.arange(1.0, 1 + PROBE_ROWS * inputs)).reshape(PROBE_ROWS, inputs)
    with jax.enable_x64(theta.dtype == np.float64):
        outputs = np.asarray(network.apply(theta, np.vstack([2 * waves, abs(waves)])), float)
    return np.where(np.isfinite(outputs), outputs, 0)


def _abstract_params(init: Callable[[Array], Any]) -> Any:
    try:
        # Shapes alone: creating an array would fix JAX's devices before `fit` can ask for more.
        return jax.eval_shape(lambda: init(jax.random.key(0)))
    except Exception as error:
        raise ValueError(
            f"JAX could not trace init(rng_key) ({_first_line(error)}). It must take one random "
            "key, work under jax.jit and return a pytree that holds arrays alone."
        ) from error


def _one_value_a_row(outputs: Any, rows: int) -> Array:
    if not isinstance(outputs, Array | np.ndarray):
        raise _WrongOutput(f"apply must return one array, got a {type(outputs).__name__}.")
    if not jnp.issubdtype(outputs.dtype, jnp.floating):
        raise _WrongOutput(f"apply must return floating-point values, got {outputs.dtype}.")
    # A function that ends in `squeeze()` drops the axis of a single row.
    if outputs.shape != (rows,) and (rows, outputs.shape) != (1, ()):
        hint = " Return outputs[:, 0]." if outputs.shape == (rows, 1) else ""
        raise _WrongOutput(
            f"apply must return one value a row: shape ({rows},) for {rows} rows, "
            f"got {outputs.shape}.{hint}"
        )
    return jnp.reshape(outputs, rows)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
