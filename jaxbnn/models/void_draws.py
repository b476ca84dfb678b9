"""Draws with the further ramps of `voids`: their values, and the wider networks that they are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.draws import Draws, Outputs, check_theta_size
from jaxbnn.core.network import Network


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WithVoids(Draws):
    """f(x) = inner(x) + the sum of weight · clip((x[input] - start) / (end - start), 0, 1).

    Arrays are (chains, draws, ramps). All but the weights are the same in every draw.
    """

    inner: Any
    weights: NDArray
    inputs: NDArray
    starts: NDArray
    ends: NDArray

    stored_as = "void_weights", "void_inputs", "void_starts", "void_ends"

    @classmethod
    def of(cls, inner: Draws, weights: NDArray, *ramps: NDArray) -> Self:
        is_used = weights.any(axis=(0, 1))
        weights = weights[..., is_used].astype(np.float32)
        return cls(inner, weights, *(np.broadcast_to(own[is_used], weights.shape) for own in ramps))

    @classmethod
    def restored(cls, arrays: dict[str, NDArray], inner: Any) -> Any:
        """Draws that were restored from `arrays`, with any voids that those hold."""
        if cls.stored_as[0] not in arrays:
            return inner
        return cls.of(inner, *(arrays[name] for name in cls.stored_as))

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.inner.kind

    @property
    def needs_float64(self) -> bool:
        return self.inner.needs_float64

    def arrays(self) -> dict[str, NDArray]:
        own = self.weights, *(part.copy() for part in self._ramps)
        return self.inner.arrays() | dict(zip(self.stored_as, own, strict=True))

    def uses_inputs(self) -> NDArray[np.bool_] | None:
        return self.inner.uses_inputs()

    def ungated(self, x: NDArray, inputs: NDArray) -> NDArray | None:
        return self.inner.ungated(x, inputs)

    @property
    def level_effects(self) -> NDArray | None:
        return self.inner.level_effects

    def compact(self) -> Self:
        return replace(self, inner=self.inner.compact())

    def apply(self, x: Float[Array, "rows inputs"]) -> Outputs:
        inner = self.inner.apply(x)
        ramps = jnp.clip((x[:, self.inputs] - self.starts) / (self.ends - self.starts), 0, 1)
        return inner._replace(f=inner.f + jnp.sum(ramps * self.weights, axis=1))

    def evaluate(self, x: NDArray) -> Outputs:
        """The draws share their ramps, so one matrix product adds them."""
        outputs, (inputs, starts, ends) = self.inner.evaluate(x), self._ramps
        ramps = np.clip((x[:, inputs] - starts) / (ends - starts), 0, 1)
        added = self.weights @ ramps.T.astype(outputs.f.dtype)
        return outputs._replace(f=outputs.f + added)

    @property
    def network(self) -> Network:
        inner, added = self.inner.network, int(np.count_nonzero(self.weights, axis=-1).max())
        return replace(inner, width=inner.width + added)

    @cached_property
    def theta(self) -> NDArray:
        """Each ramp is relu(1 - relu(1 - its share)), in units after the inner network's."""
        network, narrow = self.network, self.inner.network
        check_theta_size(self.weights[..., 0].size, network)
        given, (inputs, starts, ends) = self.inner.theta, self._ramps
        theta = np.zeros((*given.shape[:2], network.size), given.dtype)
        for draw in np.ndindex(given.shape[:2]):
            layers = network.views(theta[draw])
            for (weights, biases), (own, own_biases) in zip(
                layers, narrow.views(given[draw]), strict=True
            ):
                weights[: len(own), : own.shape[1]], biases[: len(own)] = own, own_biases
            used = np.flatnonzero(self.weights[draw])
            units, slopes = narrow.width + np.arange(len(used)), 1 / (ends - starts)[used]
            layers[0][0][units, inputs[used]], layers[0][1][units] = -slopes, slopes * ends[used]
            layers[1][0][units, units], layers[1][1][units] = -1, 1
            for weights, _ in layers[2:-1]:
                weights[units, units] = 1
            layers[-1][0][0, units] = self.weights[draw][used]
        return theta

    @property
    def _ramps(self) -> list[NDArray]:
        return [own[0, 0] for own in (self.inputs, self.starts, self.ends)]
