"""The continuous priors as NumPyro distributions, and a network as part of a NumPyro model.

The classes take the arguments of their namesakes in `jaxbnn.priors`, and describe one weight.
Here the arguments may be arrays, or values that the model samples.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, HalfCauchy, Normal, Uniform, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from jaxbnn import priors
from jaxbnn.core.custom_network import AnyNetwork, check_is_network
from jaxbnn.models.weights.prior.horseshoe_density import local_scale
from jaxbnn.models.weights.prior.shrinkage import FARTHEST, SPIKE_SCALE
from jaxbnn.support import checks

__all__ = ["Gaussian", "Mixture", "Relaxed", "distribution", "sample_network"]


class Gaussian(Normal):
    """Normal(0, scale²).

    Parameters
    ----------
    scale
        As for `jaxbnn.priors.Gaussian`.

    Examples
    --------
    >>> from jaxbnn.interop.numpyro import Gaussian
    >>> weights = Gaussian(0.5).sample(jax.random.key(0), (10,))
    """

    def __init__(
        self, scale: ArrayLike = priors.Gaussian.scale, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(0.0, scale, validate_args=validate_args)


class _Shrinkage(Distribution):
    """A normal spike of any width, mixed with a slab."""

    arg_constraints: ClassVar[dict[str, Any]] = {
        "slab_probability": constraints.unit_interval,
        "log_spike_scale": constraints.real,
    }
    slab_probability: Array
    log_spike_scale: Array

    def __init__(self, validate_args: bool | None, **parameters: ArrayLike) -> None:
        for name, value in zip(parameters, promote_shapes(*parameters.values()), strict=True):
            setattr(self, name, value)
        batch_shape = jnp.broadcast_shapes(*map(jnp.shape, parameters.values()))
        super().__init__(batch_shape, validate_args=validate_args)

    @property
    def mean(self) -> Array:
        return jnp.zeros(self.batch_shape)

    def _mix_samples(self, key: Array, spike: Array, slab: Array) -> Array:
        in_slab = jax.random.bernoulli(key, self.slab_probability, slab.shape)
        return jnp.where(in_slab, slab, jnp.exp(self.log_spike_scale) * spike)

    def _mix_densities(self, log_spike: Array, log_slab: Array) -> Array:
        share = self.slab_probability
        return jnp.logaddexp(jnp.log1p(-share) + log_spike, jnp.log(share) + log_slab)

    def _log_spike(self, value: ArrayLike) -> Array:
        log_height = -self.log_spike_scale - 0.5 * math.log(math.tau)
        return log_height - 0.5 * self._in_spike_widths(value) ** 2

    def _in_spike_widths(self, value: ArrayLike) -> Array:
        # As in `Shrinkage`: capped, so that a spike below the smallest float overflows nothing.
        log_narrowest = math.log(10 * FARTHEST / float(jnp.finfo(jnp.result_type(float)).max))
        log_width = jnp.maximum(self.log_spike_scale, log_narrowest)
        reach = jax.lax.stop_gradient(FARTHEST * jnp.exp(log_width))
        return jnp.clip(value, -reach, reach) * jnp.exp(-log_width)


class Mixture(_Shrinkage):
    """(1 - slab_probability)·Normal(0, spike_scale²) + slab_probability·Normal(0, slab_scale²).

    NumPyro's samplers do not cross a narrow spike: keep it above about a tenth of the slab.

    Parameters
    ----------
    slab_probability, spike_scale, log_spike_scale, slab_scale
        As for `jaxbnn.priors.Mixture`.

    Examples
    --------
    >>> from jaxbnn.interop.numpyro import Mixture
    >>> Mixture(slab_probability=jnp.array([0.1, 0.5])).log_prob(0.0).shape
    (2,)
    """

    arg_constraints: ClassVar = _Shrinkage.arg_constraints | {"slab_scale": constraints.positive}
    support = constraints.real
    slab_scale: Array

    def __init__(
        self,
        slab_probability: ArrayLike = priors.Mixture.slab_probability,
        spike_scale: ArrayLike | None = None,
        slab_scale: ArrayLike = priors.Mixture.slab_scale,
        *,
        log_spike_scale: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            validate_args,
            slab_probability=slab_probability,
            log_spike_scale=_log_spike_scale(spike_scale, log_spike_scale),
            slab_scale=slab_scale,
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        choice_key, normal_key = jax.random.split(key)
        normal = jax.random.normal(normal_key, self.shape(sample_shape))
        return self._mix_samples(choice_key, normal, self.slab_scale * normal)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        slab = Normal(0.0, self.slab_scale, validate_args=False)
        return self._mix_densities(self._log_spike(value), slab.log_prob(value))


class Relaxed(_Shrinkage):
    """A normal spike mixed with Uniform[-bound, bound]. The spike too ends at the bound.

    Parameters
    ----------
    slab_probability, spike_scale, log_spike_scale, bound
        As for `jaxbnn.priors.Relaxed`.

    Examples
    --------
    >>> from jaxbnn.interop.numpyro import Relaxed
    >>> float(Relaxed(bound=2.0).log_prob(3.0))
    -inf
    """

    arg_constraints: ClassVar = _Shrinkage.arg_constraints | {"bound": constraints.positive}
    bound: Array

    def __init__(
        self,
        slab_probability: ArrayLike = priors.Relaxed.slab_probability,
        spike_scale: ArrayLike | None = None,
        bound: ArrayLike = priors.Relaxed.bound,
        *,
        log_spike_scale: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            validate_args,
            slab_probability=slab_probability,
            log_spike_scale=_log_spike_scale(spike_scale, log_spike_scale),
            bound=bound,
        )

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(-self.bound, self.bound)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        choice_key, spike_key, slab_key = jax.random.split(key, 3)
        shape, reach = self.shape(sample_shape), self._in_spike_widths(self.bound)
        spike = jax.random.truncated_normal(spike_key, -reach, reach, shape)
        slab = self.bound * jax.random.uniform(slab_key, shape, minval=-1)
        return jnp.clip(self._mix_samples(choice_key, spike, slab), -self.bound, self.bound)

    def log_prob(self, value: ArrayLike) -> Array:
        # Not `validate_sample`, which fails on a NumPy value if the bound is traced.
        kept = special.erf(self._in_spike_widths(self.bound) / math.sqrt(2))
        slab = Uniform(-self.bound, self.bound, validate_args=False)
        inside = self._mix_densities(self._log_spike(value) - jnp.log(kept), slab.log_prob(value))
        return jnp.where(jnp.abs(value) <= self.bound, inside, -jnp.inf)


def distribution(prior: str | priors.Prior) -> Distribution:
    """One weight's distribution under a prior, with spike and slab summed out.

    Parameters
    ----------
    prior
        A `Gaussian`, `Mixture` or `Relaxed` of `jaxbnn.priors`, or its name for its defaults.

    Examples
    --------
    >>> from jaxbnn.interop.numpyro import distribution
    >>> log_density = distribution("mixture").log_prob(0.3)
    """
    if _horseshoe(prior):
        raise ValueError(
            "The horseshoe's weights share a global scale, so it is not a NumPyro distribution of "
            "one weight. Pass it to sample_network, which samples the scales too."
        )
    if not isinstance(prior, priors.Prior):
        continuous = {kind.name: kind for kind in (priors.Gaussian, priors.Mixture, priors.Relaxed)}
        prior = checks.look_up("continuous prior", prior, continuous)()
    if isinstance(prior, priors.Gaussian):
        return Gaussian(prior.scale)
    if not isinstance(prior, priors.Mixture | priors.Relaxed):
        raise ValueError(
            f"The {prior.name} prior has no density over independent weights, so it is not a "
            "NumPyro distribution. Choose from: gaussian, mixture, relaxed."
        )
    spike = prior.slab_probability, prior.spike_scale
    if isinstance(prior, priors.Mixture):
        return Mixture(*spike, prior.slab_scale, log_spike_scale=prior.log_spike_scale)
    return Relaxed(*spike, prior.bound, log_spike_scale=prior.log_spike_scale)


def sample_network(
    name: str, network: AnyNetwork, prior: str | priors.Prior | Distribution = "mixture"
) -> Callable[[ArrayLike], Array]:
    """Inside a NumPyro model, sample a network's weights and return the function x -> f.

    Call it outside any plate. Nothing is standardised, so scale x and y to about unit size. Weights
    are not identified, so judge mixing on f. For a wide or deep network, give NUTS
    `init_strategy=numpyro.infer.init_to_median`.

    Parameters
    ----------
    name
        The site of the (T,) weights. Under the horseshoe it is deterministic, and the sampled
        sites add `_global_scale`, `_local` and `_normal` to it.
    network
        A `Network` or a `CustomNetwork`.
    prior
        What `distribution` takes, the horseshoe, or a distribution of one weight or of all T.

    Examples
    --------
    >>> import numpyro
    >>> from jaxbnn.interop.numpyro import sample_network
    >>> def model(x, y=None):
    ...     f = sample_network("theta", jaxbnn.Network(inputs=1, depth=1, width=8))
    ...     numpyro.sample("y", numpyro.distributions.Normal(f(x), 0.3), obs=y)
    >>> prior_draws = numpyro.infer.Predictive(model, num_samples=10)(jax.random.key(0), x)
    """
    check_is_network(network)
    if horseshoe := _horseshoe(prior):
        return partial(network.apply, _sample_horseshoe(name, network, horseshoe))
    weights = prior if isinstance(prior, Distribution) else distribution(prior)
    if weights.shape() not in ((), (network.size,)):
        raise ValueError(
            f"prior must describe one weight or all {network.size}, got shape {weights.shape()}."
        )
    return partial(network.apply, _sample_weights(name, network, weights))


def _horseshoe(prior: object) -> priors.Horseshoe | None:
    if isinstance(prior, str) and prior.strip().lower() == priors.Horseshoe.name:
        return priors.Horseshoe()
    return prior if isinstance(prior, priors.Horseshoe) else None


def _sample_horseshoe(name: str, network: AnyNetwork, prior: priors.Horseshoe) -> Array:
    """As a product of independent sites, which spares NUTS a funnel at every small weight."""
    normal = _sample_weights(f"{name}_normal", network, Normal())
    shares = _sample_weights(f"{name}_local", network, Uniform())
    global_scale = numpyro.sample(f"{name}_global_scale", HalfCauchy(prior.global_scale))
    theta = normal * local_scale(shares, global_scale, prior.slab_scale)
    return jnp.asarray(numpyro.deterministic(name, theta))


def _sample_weights(name: str, network: AnyNetwork, weights: Distribution) -> Array:
    if not weights.event_shape:
        weights = weights.expand((network.size,)).to_event(1)
    theta = numpyro.sample(name, weights)
    if jnp.shape(theta) != (network.size,):
        raise ValueError(
            f"The site {name!r} has shape {jnp.shape(theta)}, not ({network.size},). "
            "Call sample_network outside any plate, and the function that it returns anywhere."
        )
    return jnp.asarray(theta)


def _log_spike_scale(scale: ArrayLike | None, log_scale: ArrayLike | None) -> ArrayLike:
    if log_scale is not None:
        if scale is not None:
            raise ValueError("Give spike_scale or log_spike_scale, not both.")
        return log_scale
    if isinstance(scale, Array):
        return jnp.log(scale)
    # NumPy's logarithm is taken before float32 can round a narrow spike to zero.
    scale = SPIKE_SCALE if scale is None else scale
    if not np.all(np.greater(scale, 0)):
        raise ValueError(f"spike_scale must be above 0, got {scale!r}.")
    return np.log(scale)
