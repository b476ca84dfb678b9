"""Two likelihoods that jaxbnn knows nothing of. Each would be one file of `jaxbnn/likelihoods`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

from jaxbnn.core.augmentation import Augmented
from jaxbnn.core.likelihood import Likelihood


@dataclass(frozen=True)
class Probit(Likelihood):
    name = "probit"
    is_additive, is_discrete = False, True
    row_variates = 1

    def log_density(self, y, f, noise, shape):
        return jax.scipy.special.log_ndtr((2 * y - 1) * f)

    def curvature(self, y, noise, shape):
        return jnp.ones_like(y)

    def residuals(self, y, f):
        return y - jax.scipy.special.ndtr(f)

    def predictive(self, f, noise, shape):
        return stats.Binomial(n=1, p=np.clip(special.ndtr(f), 1e-12, 1 - 1e-12))

    def augment(self, uniforms, y, f, noise, shape):
        sign, special = 2 * y - 1, jax.scipy.special
        return Augmented(f - sign * special.ndtri(uniforms[0] * special.ndtr(sign * f)))


@dataclass(frozen=True)
class StudentT(Likelihood):
    """With 2 + exp(shape) degrees of freedom."""

    name = "student"
    shape_size = 1

    def log_density(self, y, f, noise, shape):
        return jax.scipy.stats.t.logpdf(y, 2 + jnp.exp(shape[0]), f, noise)

    def curvature(self, y, noise, shape):
        return noise**-2

    def predictive(self, f, noise, shape):
        return stats.make_distribution(stats.t)(df=2 + np.exp(shape[0])) * noise + f
