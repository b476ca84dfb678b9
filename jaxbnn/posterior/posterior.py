"""Posterior draws, and what people ask of them."""

import copy
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jaxbnn import likelihoods
from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork, record_network, restore_network
from jaxbnn.core.draw_groups import rows_at_once
from jaxbnn.core.draws import Draws
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.scaling import Scaling
from jaxbnn.models.registry import DRAWS
from jaxbnn.models.void_draws import WithVoids
from jaxbnn.posterior import function, inclusion, stand_ins
from jaxbnn.posterior.diagnostics import Summary
from jaxbnn.posterior.formats import FORMAT_VERSION, Contents, contents_of_old_pickle
from jaxbnn.posterior.predictive import Predictive
from jaxbnn.support import checks, storage
from jaxbnn.support.allowance import host_bytes, usable_cores
from jaxbnn.tables import messages
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.frames import Inputs
from jaxbnn.tables.targets import Labels
from jaxbnn.tables.training import TrainingRows

VALUES_AT_ONCE = 2**20  # Draws times rows that a thread holds while it reduces over draws.
BYTES_A_VALUE = 512  # Twice what the quantile of a mixture holds.
MOST_THREADS = 8


class Posterior:
    """Draws of f and of the noise, made by `jaxbnn.fit` or `jaxbnn.load`.

    Methods take and return values in the units of the training data. After a fit to a frame they
    match a frame's columns by name, and an array's by position. A point estimate is held as one
    draw of one chain, and `summary().kind` says so. A pickle holds no training rows.

    For classes and counts, the methods take f to be the mean of y: the count's, or the second
    class's probability. More classes have a probability each, along a further, last axis.

    Attributes
    ----------
    noise
        (chains, draws) standard deviations of the noise: if it depends on x, their root mean
        square over the training rows. Under heavy tails, the average over the mixed normals.
        For classes and counts it is 1.
    settings
        The fit's options, with defaults filled in.
    encoding
        The columns, and how each becomes inputs of the network.

    Examples
    --------
    >>> posterior.predict(x).shape == y.shape
    True
    """

    def __init__(
        self,
        draws: Sequence[Draws],
        start: Sequence[Draws],
        noise: NDArray,
        shape: NDArray | None,
        likelihood: Likelihood,
        scaling: Scaling,
        summary: Summary,
        settings: dict[str, Any],
        encoding: Encoding,
        training: TrainingRows | None,
        inclusion: NDArray | None = None,
    ) -> None:
        self._draws, self._start, self._scaling, self._summary = draws, start, scaling, summary
        self.noise, self._shape, self.likelihood = noise, shape, likelihood
        self.settings = settings
        self.encoding, self._training = encoding, training
        self._inclusion = inclusion

    @property
    def columns(self) -> list[str]:
        """The names of the d original columns. An array's are x0, x1 and so on."""
        return [column.name for column in self.encoding.columns]

    @property
    def classes(self) -> NDArray:
        """Their labels: sorted, or in the order of a categorical target's categories."""
        return np.array(self._labels().classes)

    @property
    def network(self) -> AnyNetwork:
        """The architecture. It acts on encoded data, standardised unless `standardize=False`."""
        return self._only_function().network  # type: ignore[attr-defined]

    @property
    def theta(self) -> NDArray:
        """(chains, draws, T) parameters of `network`. Any levels' effects add to its output."""
        return self._only_function().theta  # type: ignore[attr-defined]

    def sample(self, x: Inputs) -> NDArray:
        """(chains, draws, rows) values of f. If y has limits, those of its mean."""
        return self.at_codes(self._codes(x)).means()

    def sample_noise(self, x: Inputs) -> NDArray:
        """(chains, draws, rows) standard deviations of the noise."""
        if not self.likelihood.is_additive:
            raise ValueError(f"The {self.likelihood.name} likelihood has no noise level.")
        return self.at_codes(self._codes(x)).noise_level

    def sample_y(self, x: Inputs, seed: int = 0) -> NDArray:
        """(chains, draws, rows) new observations, one from each draw."""
        rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
        return self.encoding.target.restore(self.at_codes(self._codes(x)).sample(rng))

    def sample_start(self, x: Inputs) -> NDArray:
        """(chains, rows) values of f at the point where each chain started."""
        codes = self._codes(x)
        inputs = self._scaling.inputs(self.encoding.expand(codes))
        values = [
            self.encoding.plus_effects(own.evaluate(inputs).f, own.level_effects, codes)
            for own in self._start
        ]
        f = self._scaling.restore(_together(values)[:, 0])
        if self.likelihood.is_additive:
            return f
        return self.likelihood.mean(f, np.ones(()), np.zeros(self.likelihood.shape_size))

    def as_function(self) -> Callable[[Any], Any]:
        """`sample` in pure JAX, for `jit`, `vmap` and `grad`: from (m, d) to (chains, draws, m).

        It takes a number for each of `columns`: a category's place among its levels, and a date's
        seconds since 1970, as `encoding.read(table)[0]` gives them for the used columns. A NaN that
        training rows never had counts as a typical value. It computes in float32, unless JAX's
        float64 is on.

        Examples
        --------
        >>> f = posterior.as_function()
        >>> slope = jax.grad(lambda at: f(at.reshape(1, 1)).mean())(0.5)
        """
        shape = None if self._shape is None else np.moveaxis(self._shape, -1, 0)
        noise: Any = self.noise / self.likelihood.typical_share(shape)
        own = self._draws[0].evaluate(np.zeros((1, len(self._scaling.x_centre)))).noise
        if own is not None and self.settings["noise"] is None:
            noise = None
        given = self._draws, self.encoding, self._scaling, self.likelihood
        return function.as_function(*given, self._shape, noise)

    def predict(self, x: Inputs) -> NDArray:
        """(rows,) posterior mean of y."""
        return self._reduce(self._codes(x), lambda _, own: own.means().mean(axis=0))

    def predict_proba(self, x: Inputs) -> NDArray:
        """(rows, classes) probabilities, in the order of `classes`.

        Examples
        --------
        >>> by_class = jaxbnn.fit(x, np.where(y > 1, "high", "low"))
        >>> likeliest = by_class.classes[by_class.predict_proba(x).argmax(axis=1)]
        """
        self._labels()
        return self._reduce(self._codes(x), lambda _, own: np.exp(own.each.log_chances).mean(0))

    def interval(
        self, x: Inputs, level: float = 0.9, of: Literal["f", "y"] = "f"
    ) -> tuple[NDArray, NDArray]:
        """(low, high) of the central credible interval for f, or for a new observation y.

        Parameters
        ----------
        x
            New rows, in the form of the training inputs.
        level
            The probability that the interval holds.
        of
            "f" for the function, or "y" to add the noise.

        Examples
        --------
        >>> low, high = posterior.interval(x, 0.9, of="y")
        """
        tail = (1 - checks.number_between("level", level, 0, 1)) / 2
        adds_noise = checks.look_up("interval target", of, {"f": False, "y": True})
        if not adds_noise:
            self._require_draws("an interval for f", "Ask for of='y', or fit")
        elif isinstance(self.encoding.target, Labels):
            raise ValueError("Classes have no interval. Use predict_proba, or ask for of='f'.")
        shares = tail, 1 - tail

        def bounds(_: slice, own: Predictive) -> ArrayLike:
            found = own.quantiles(shares) if adds_noise else np.quantile(own.means(), shares, 0)
            return np.moveaxis(found, 0, -1)

        low, high = np.moveaxis(self._reduce(self._codes(x), bounds), -1, 0).copy()
        return low, high

    def log_density(self, x: Inputs, y: ArrayLike) -> NDArray:
        """(rows,) log posterior predictive density of `y` at `x`."""
        codes = self._codes(x)
        targets = self.encoding.read_targets(y, len(codes))

        def total(rows: slice, own: Predictive) -> ArrayLike:
            return special.logsumexp(own.log_densities(targets[rows]), axis=0)

        return self._reduce(codes, total) - math.log(self.noise.size)

    def outliers(self) -> NDArray:
        """(n,) probability that each row that `fit` was given is a gross error.

        It is 0 for a row that was left out, and under a likelihood that has none, such as "normal".

        Examples
        --------
        >>> mistyped = np.flatnonzero(posterior.outliers() > 0.5)
        """
        codes, y, is_fitted, _ = self.training_rows()

        def chances(rows: slice, own: Predictive) -> ArrayLike:
            return own.gross_chances(y[rows]).mean(axis=0)

        is_fitted = np.ones(len(y), bool) if is_fitted is None else is_fitted
        found = np.zeros(len(is_fitted))
        found[is_fitted] = self._reduce(codes, chances)
        return found

    def inclusion(self) -> NDArray:
        """(d,) share of the draws that use each of `columns`, through any of its inputs.

        A hybrid uses those with an open gate or a clear trend. Any other draw uses those whose
        effect on f exceeds a quarter of the noise and a twentieth of f's own spread.
        """
        if self._inclusion is None:
            self._inclusion = self._shares_in_use()
        return self._inclusion.copy()

    def training_data(self) -> tuple[pd.DataFrame, pd.Series]:
        """The training rows in their order, as they were read, without the unused columns."""
        codes, y, *_ = self.training_rows()
        target = self.encoding.target
        return self.encoding.restore(codes), pd.Series(
            target.restore(y), name=target.name, copy=True
        )

    def to_arviz(self, rows: int = 8) -> Any:
        """The draws for ArviZ: f and the noise at `rows` training rows, and what LOO needs."""
        from jaxbnn.posterior.arviz import to_arviz

        self._require_draws("ArviZ", "Fit")
        return to_arviz(self, rows)

    def summary(self) -> Summary:
        """Diagnostics, with warnings in plain words."""
        return self._summary

    def save(self, path: str | os.PathLike[str], training_data: bool = False) -> None:
        """Write one file at exactly `path`, for `jaxbnn.load`.

        Parameters
        ----------
        path
            It is replaced atomically, and keeps its mode.
        training_data
            Whether to keep the rows, which `training_data()`, `to_arviz` and the report need.

        Examples
        --------
        >>> posterior.save("fit.safetensors", training_data=True)
        """
        if training_data:
            self.training_rows()
        contents = self.contents() if training_data else self.contents().without_rows()
        storage.write_atomically(Path(path), contents.to_bytes())

    def contents(self) -> Contents:
        """All that a file can hold."""
        parts = {
            f"{name}{at or ''}": own.arrays()
            for name, functions in [("draws", self._draws), ("start", self._start)]
            for at, own in enumerate(functions)
        } | {"scaling": self._scaling.arrays()}
        if self._training is not None:
            rows = self._training._asdict().items()
            parts["training"] = {name: own for name, own in rows if own is not None}
        arrays = {f"{part}.{name}": own for part in parts for name, own in parts[part].items()}
        arrays["noise"] = self.noise
        if self._shape is not None:
            arrays["shape"] = self._shape
        if self.has_training_rows or self._inclusion is not None:
            arrays["inclusion"] = self.inclusion()  # It cannot be found without the rows.
        details = {
            "model": self._draws[0].kind,
            "network": self._record_network(),
            "encoding": self.encoding.describe(),
            "summary": asdict(self._summary),
            "settings": self.settings,
        }
        return Contents(arrays, details)

    def training_rows(self) -> TrainingRows:
        if self._training is None:
            raise ValueError(
                "This needs the training rows, which this posterior was saved without. Save it "
                "with training_data=True, or open the whole folder of `jaxbnn fit`."
            )
        return self._training

    @property
    def has_training_rows(self) -> bool:
        return self._training is not None

    def last_draws(self) -> tuple[Draws, Scaling]:
        """Where each chain ended, with the leading axis (chains,), and the units of that."""
        own = self._draws[0]
        sampled = own.inner if isinstance(own, WithVoids) else own
        return jax.tree.map(lambda leaf: leaf[:, -1], sampled), self._scaling

    def at_codes(self, codes: NDArray) -> Predictive:
        """Each draw's prediction at rows that `encoding` has read."""
        found = [
            stand_ins.evaluate(own, self.encoding, self._scaling, codes) for own in self._draws
        ]
        f, own_noise = _together([own.f for own in found]), found[0].noise
        shape = None if self._shape is None else np.moveaxis(self._shape, -1, 0)[..., None]
        if own_noise is not None and self.settings["noise"] is None:
            noise = self._scaling.y_scale * own_noise.astype(float)
        else:
            noise = self.noise[..., None] / self.likelihood.typical_share(shape)
            noise = np.broadcast_to(noise, f.shape[:3])
        return Predictive(self.likelihood, self._scaling.restore(f), noise, shape, self._scaling)

    def __reduce__(self) -> tuple:
        network = self._draws[0].network  # type: ignore[attr-defined]
        code = network if isinstance(network, CustomNetwork) else None
        return unpickle, (FORMAT_VERSION, *self.contents().without_rows(), code)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(_restore(*contents_of_old_pickle(state))))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict) -> Self:
        """Unlike a pickle, a copy keeps the rows."""
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __repr__(self) -> str:
        chains, draws = self.noise.shape
        prior, sampler = (self.settings[part]["name"] for part in ("prior", "sampler"))
        held = {
            "point": "a point estimate",
            "approximate": f"{chains * draws} approximate draws",
        }.get(self._summary.kind, f"{chains} chains of {draws} draws")
        return f"<Posterior: {prior} prior, {sampler}, {held}>"

    def _require_draws(self, purpose: str, remedy: str) -> None:
        if self._summary.kind == "point":
            raise ValueError(
                f"{self.settings['sampler']['name']} gives a point estimate, which has no draws "
                f"for {purpose}. {remedy} with sampler='auto'."
            )

    def _labels(self) -> Labels:
        if not isinstance(self.encoding.target, Labels):
            raise ValueError("This is a fit of numbers. For classes, pass likelihood='classes'.")
        return self.encoding.target

    def _only_function(self) -> Draws:
        if len(self._draws) > 1:
            raise ValueError("More than two classes take several networks. Use sample(x).")
        return self._draws[0]

    def _codes(self, x: Inputs) -> NDArray:
        codes, notes = self.encoding.read(x)
        messages.warn(notes, stacklevel=3)
        return codes

    def _shares_in_use(self) -> NDArray:
        codes, y, *_ = self.training_rows()
        codes, scaling = codes[inclusion.probed_rows(y)], self._scaling
        own = self.at_codes(codes)
        noise = own.noise_level.mean(axis=-1) / scaling.y_scale
        values = np.moveaxis(own.f.reshape(*own.noise.shape, -1), -1, 0) / scaling.y_scale
        uses = [
            inclusion.uses_columns(draws, codes, f, noise, self.encoding, scaling)
            for draws, f in zip(self._draws, values, strict=True)
        ]
        return np.any(uses, axis=0).mean(axis=(0, 1))

    def _record_network(self) -> dict[str, Any]:
        # Only a custom network is known by a draw, and atoms are costly to write as weights.
        own: Any = self._draws[0]
        theta = own.theta[0, 0] if isinstance(own.network, CustomNetwork) else np.empty(0)
        return record_network(own.network, theta, len(self._scaling.x_centre))

    def _reduce(self, codes: NDArray, reducer: Callable[..., ArrayLike]) -> NDArray:
        """Join `reducer(rows, predictive)` along its first axis, in chunks of rows."""
        values = self.noise.size * len(self._draws)
        length = rows_at_once() * max(1, VALUES_AT_ONCE // values // rows_at_once())
        affordable = max(1, int(host_bytes() / (BYTES_A_VALUE * length * values)))

        def reduce_from(first: int) -> ArrayLike:
            rows = slice(first, first + length)
            return reducer(rows, self.at_codes(codes[rows]).pooled())

        head = reduce_from(0)  # This compiles, which several threads would each do.
        with ThreadPoolExecutor(min(usable_cores(), MOST_THREADS, affordable)) as pool:
            rest = list(pool.map(reduce_from, range(length, len(codes), length)))
        return np.concatenate([head, *rest])


def _together(values: list[NDArray]) -> NDArray:
    """Each function's, along a last axis if there are several."""
    return values[0] if len(values) == 1 else np.stack(values, axis=-1)


def load(path: str | os.PathLike[str], network: CustomNetwork | None = None) -> Posterior:
    """Read a posterior that `Posterior.save` wrote, or the folder of `jaxbnn fit`.

    Parameters
    ----------
    path
        A file, or a folder.
    network
        The `CustomNetwork` that was fitted, since files hold no code.

    Examples
    --------
    >>> posterior.save("fit.safetensors")
    >>> posterior = jaxbnn.load("fit.safetensors")
    """
    try:
        return _restore(Contents.read(Path(path)), network)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: a part is missing ({error}).") from None


def unpickle(version: int, arrays: dict, details: dict, network: CustomNetwork | None) -> Posterior:
    """Pickles name this function, so it must stay where it is."""
    storage.check_version(Path("The pickle"), version, FORMAT_VERSION)
    return _restore(Contents(arrays, details).upgraded(version), network)


def _restore(contents: Contents, network: CustomNetwork | None) -> Posterior:
    (arrays, details), group = contents, contents.group
    first_theta = arrays["draws.theta"][0, 0] if "draws.theta" in arrays else np.empty(0)
    restored = restore_network(details["network"], first_theta, network)
    draws, options = DRAWS[details["model"]], details["settings"]["likelihood"]
    kind = checks.look_up("likelihood", options["name"], likelihoods.BY_NAME)
    likelihood = kind.from_description(options)
    sampled, starts = (
        [group(f"{name}{at or ''}.") for at in range(likelihood.functions)]
        for name in ("draws", "start")
    )
    summary = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in details["summary"].items()
    }
    return Posterior(
        [WithVoids.restored(own, draws.restored(own, restored)) for own in sampled],
        [draws.restored(own, restored) for own in starts],
        arrays["noise"],
        arrays.get("shape"),
        likelihood,
        Scaling(*(arrays[f"scaling.{name}"] for name in Scaling.stored_as)),
        Summary(**summary),  # type: ignore[arg-type]
        details["settings"],
        Encoding.from_description(details["encoding"]),
        TrainingRows(**group("training.")) if group("training.") else None,
        arrays.get("inclusion"),
    )
