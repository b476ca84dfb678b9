"""What the default prior, "auto", stands for."""

from typing import Any

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import Prior
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.hybrid.prior import Hybrid
from jaxbnn.models.weights.prior.shrinkage import Mixture


def is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice.strip().lower() == "auto"


def prior(
    inputs: int, has_network: bool, likelihood: Likelihood | None, rules_out_atoms: bool
) -> Prior:
    """The hybrid, unless `atoms` is more accurate or the other options rule it out."""
    if has_network or (likelihood and not likelihood.has_augmentation):
        return Mixture()
    return Hybrid() if inputs > 1 or rules_out_atoms else Atoms()
