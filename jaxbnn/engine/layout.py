"""The two ways to spread a run over devices: by chains, or by the rows of its table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxbnn.core import devices, together
from jaxbnn.core.rows import ROW_AXIS

CHAIN_AXIS = "chains"


@dataclass(frozen=True)
class ByChains:
    """Each device has the whole table and its own chains, which never communicate."""

    mesh: Mesh
    vectorise: bool

    @classmethod
    def of(cls, chains: int) -> Self:
        return cls(Mesh(devices.for_chains(chains), (CHAIN_AXIS,)), devices.should_vectorise())

    @property
    def of_keys(self) -> NamedSharding:
        return NamedSharding(self.mesh, P(CHAIN_AXIS))

    def slots(self, chains: int) -> np.ndarray:
        """The chain in each slot. Spare slots repeat chains, so they never change the run."""
        return np.arange(chains + -chains % self.mesh.size) % chains

    def place_data(self, data: Any) -> Any:
        return jax.tree.map(partial(_place, NamedSharding(self.mesh, P())), data)

    def place_chains(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: _place(self.of_keys, leaf[self.slots(len(leaf))]), tree)

    def placed_shapes(self, shapes: Any) -> Any:
        return shapes

    def jit(self, function: Callable, mapped: int, **options: Any) -> Any:
        """Compile one chain's function. Its first `mapped` arguments gain a chain axis."""

        def over_chains(*arguments: Any) -> Any:
            specs = (P(CHAIN_AXIS),) * mapped + (P(),) * (len(arguments) - mapped)
            return jax.shard_map(
                partial(_each_chain, function, mapped, self.vectorise),
                mesh=self.mesh,
                in_specs=specs,
                out_specs=P(CHAIN_AXIS),
                check_vma=False,  # Checking would make constant loop carries need casts.
            )(*arguments)

        return jax.jit(over_chains, out_shardings=self.of_keys, **_for(self.mesh, **options))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Padded:
    """An array with `length` rows along `axis`, and as many more as divide it among devices."""

    array: Any
    axis: int = field(metadata={"static": True})
    length: int = field(metadata={"static": True})

    def unpadded(self) -> Any:
        return self.array[(slice(None),) * self.axis + (slice(self.length),)]


@dataclass(frozen=True)
class ByRows:
    """Each device has a share of the rows, and runs every chain.

    XLA partitions the single-device program and sums across devices wherever it reduces over
    rows. Which axes are taken for rows therefore decides the memory, and never the result.
    """

    mesh: Mesh
    vectorise: bool
    lengths: frozenset[int]  # An axis of such a length is split.

    @classmethod
    def of(cls, rows: int, data: Any) -> Self:
        longest = {max(np.shape(leaf), default=0) for leaf in jax.tree.leaves(data)}
        mesh = Mesh(devices.available_devices(), (ROW_AXIS,))
        lengths = frozenset(n for n in longest if n > 0.8 * rows)  # A start holds some rows out.
        return cls(mesh, devices.should_vectorise(), lengths)

    @property
    def of_keys(self) -> NamedSharding:
        return NamedSharding(self.mesh, P())

    def slots(self, chains: int) -> np.ndarray:
        return np.arange(chains)

    def place_data(self, data: Any) -> Any:
        return self._each(_place, self._padded(np.pad, data))

    place_chains = place_data

    def placed_shapes(self, shapes: Any) -> Any:
        return self._each(lambda sharding, leaf: leaf.update(sharding=sharding), shapes)

    def jit(self, function: Callable, mapped: int, **options: Any) -> Any:
        def over_chains(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
                whole = _map_padded(Padded.unpadded, arguments)
                results = self._padded(
                    jnp.pad, _each_chain(function, mapped, self.vectorise, *whole)
                )
                return self._each(lambda a, b: jax.lax.with_sharding_constraint(b, a), results)

        return jax.jit(over_chains, **_for(self.mesh, **options))

    def _padded(self, pad: Callable, tree: Any) -> Any:
        def padded(leaf: Any) -> Any:
            for axis, length in reversed(list(enumerate(np.shape(leaf)))):
                if length in self.lengths:
                    widths = [(0, 0)] * leaf.ndim
                    widths[axis] = 0, -length % self.mesh.size
                    return Padded(pad(leaf, widths), axis, length)
            return leaf

        return jax.tree.map(padded, tree)

    def _each(self, function: Callable[[NamedSharding, Any], Any], tree: Any) -> Any:
        """Map `function(its sharding, array)` over a padded tree."""

        def apply(leaf: Any) -> Any:
            spec = P(*[None] * leaf.axis, ROW_AXIS) if _is_padded(leaf) else P()
            return jax.tree.map(partial(function, NamedSharding(self.mesh, spec)), leaf)

        return jax.tree.map(apply, tree, is_leaf=_is_padded)


Layout = ByChains | ByRows


def fetch(tree: Any) -> Any:
    """A copy on the host of every process, whatever the layout."""
    if jax.process_count() > 1:
        tree = process_allgather(tree, tiled=True)
    return _map_padded(Padded.unpadded, jax.tree.map(np.array, tree))


def plain(shapes: Any) -> Any:
    """The tree that `fetch` would give for these shapes. Only its structure and dtypes hold."""
    return _map_padded(lambda leaf: leaf.array, shapes)


def _for(mesh: Mesh, compiler_options: dict | None = None, **options: Any) -> dict[str, Any]:
    """The options of `jax.jit`."""
    platform = mesh.devices.flat[0].platform
    return options | {"compiler_options": devices.compiler_options(platform, compiler_options)}


def _each_chain(function: Callable, mapped: int, vectorise: bool, *arguments: Any) -> Any:
    return together.each(
        lambda own: function(*own, *arguments[mapped:]), arguments[:mapped], vectorise
    )


def _place(sharding: NamedSharding, array: Any) -> jax.Array:
    # Across processes `device_put` would first send the whole array around, to compare it.
    host = np.asarray(array)
    return jax.make_array_from_callback(host.shape, sharding, host.__getitem__)


def _is_padded(leaf: Any) -> bool:
    return isinstance(leaf, Padded)


def _map_padded(function: Callable[[Padded], Any], tree: Any) -> Any:
    return jax.tree.map(lambda x: function(x) if _is_padded(x) else x, tree, is_leaf=_is_padded)
