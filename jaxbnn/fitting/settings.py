"""Turn a fit's options into checked settings, with every default filled in."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from jaxbnn import priors, samplers, theory
from jaxbnn.core.custom_network import (
    AnyNetwork,
    CustomNetwork,
    check_apply,
    check_is_network,
    describe_network,
)
from jaxbnn.core.devices import default_chains
from jaxbnn.core.network import Network
from jaxbnn.core.program import Program
from jaxbnn.models import auto
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.atoms.state import AtomModel
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.draws import HybridDraws
from jaxbnn.models.hybrid.state import HybridModel
from jaxbnn.models.weights.draws import Draws, WeightDraws
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import WIDEST_SPARSE_SPIKE, ContinuousPrior, WeightPrior
from jaxbnn.models.weights.state import Model
from jaxbnn.support import checks

DRAWS = 200


@dataclass(frozen=True)
class Settings:
    rows: int
    inputs: int
    network: Any  # A Network, a CustomNetwork, or None if the prior makes its own.
    prior: priors.Prior
    sampler: samplers.Sampler
    noise: float | None
    standardize: bool
    chains: int
    draws: int
    warmup: int
    batch_size: int

    def program(self) -> Program:
        model: Model | AtomModel | HybridModel
        if isinstance(self.prior, priors.Hybrid):
            model = self.prior.model(learns_noise=self.noise is None)
        elif isinstance(self.prior, priors.Atoms):
            model = AtomModel(self.prior, learns_noise=self.noise is None)
        else:
            assert isinstance(self.prior, WeightPrior) and self.network is not None
            model = Model(self.network, self.prior, self.rows, learns_noise=self.noise is None)
        return self.sampler.program(model, self.batch_size)

    def clipped_beyond(self, largest: float) -> Self:
        """With f clipped at the largest target's size, which raises no residual.

        It is rounded up to one digit, so that similar data share their compiled code.
        """
        unit = 10.0 ** math.floor(math.log10(largest or 1))
        clip = float(f"{unit * max(1, math.ceil(largest / unit)):g}")
        return replace(self, network=replace(self.network, clip=clip))

    @property
    def moving_weights(self) -> int:
        """About how many weights the kinetic temperature is averaged over."""
        if isinstance(self.prior, WeightPrior) and self.network is not None:
            return self.prior.moving_weights(self.network)
        return self._dense.size if isinstance(self.prior, priors.Hybrid) else 0

    @property
    def _dense(self) -> Dense:
        assert isinstance(self.prior, priors.Hybrid)
        return self.prior.model(learns_noise=self.noise is None).dense

    def collect(self, parameters: Any) -> Draws:
        """Turn the program's recorded parameters, stacked to (chains, draws), into networks."""
        if isinstance(self.prior, priors.Hybrid):
            return HybridDraws.of(self.inputs, self._dense, parameters)
        if self.network is None:
            return AtomDraws.packed(self.inputs, *parameters)
        return WeightDraws(self.network, parameters)

    def describe(self) -> dict[str, Any]:
        """The settings as plain JSON values."""
        description = asdict(replace(self, network=None))
        description["network"] = self.network and describe_network(self.network)
        description["prior"]["name"] = self.prior.name
        description["sampler"]["name"] = self.sampler.name
        return description


def resolve_settings(
    rows: int,
    inputs: int,
    *,
    prior: str | priors.Prior = "auto",
    sampler: str | samplers.Sampler = "auto",
    network: AnyNetwork | None = None,
    paper_sizes: Sequence[float] | None = None,
    noise: float | None = None,
    standardize: bool = True,
    chains: int | None = None,
    draws: int = DRAWS,
    warmup: int | None = None,
    batch_size: int | None = None,
    noise_varies: bool = False,
) -> Settings:
    _check_network(network, inputs)
    chosen = _chosen_sampler(sampler)
    if chosen and chosen.default_prior and auto.is_auto(prior):
        prior = chosen.default_prior
    if paper_sizes is not None:
        prior, network = _from_paper(rows, inputs, paper_sizes, prior, network)
    elif isinstance(network, CustomNetwork):
        prior = _prior_for_custom_network(prior)
    elif auto.is_auto(prior):
        needs_hybrid = batch_size is not None or (noise_varies and noise is None)
        prior = auto.prior(inputs, chosen, network is not None, needs_hybrid)
    elif not isinstance(prior, priors.Prior):
        prior = checks.look_up("prior", prior, priors.BY_NAME)()
        is_deep = network is None or network.depth >= 2
        if inputs == 1 and is_deep and _sampler_for(prior, chosen).moves_masks:
            prior = prior.for_jumps(rows, network or practical.sparse_network(rows, inputs))
    assert isinstance(prior, priors.Prior)
    sampler = _sampler_for(prior, chosen)
    if not isinstance(network, CustomNetwork):
        prior, network = prior.complete(rows, inputs, network)
    warmup = sampler.default_warmup if warmup is None else checks.whole_number("warmup", warmup, 0)
    sampler = sampler.complete(rows, inputs, prior, network)
    if batch_size is not None:
        batch_size = checks.whole_number("batch_size", batch_size, 1)
    draws = checks.whole_number("draws", draws, 1)
    return Settings(
        rows,
        inputs,
        network,
        prior,
        sampler,
        None if noise is None else checks.number_between("noise", noise),
        bool(standardize),
        default_chains(rows) if chains is None else checks.whole_number("chains", chains, 1),
        1 if sampler.kind == "point" else draws,
        warmup,
        sampler.batch_size(rows, batch_size),
    )


def _from_paper(
    rows: int, inputs: int, smoothness: Any, prior: str | priors.Prior, network: AnyNetwork | None
) -> tuple[priors.Prior, Network]:
    """The network (13), and the paper's values for a prior that is given by name."""
    if network is not None:
        raise ValueError("paper_sizes chooses the network. Leave one of the two out.")
    try:
        s, p = map(float, np.ravel(smoothness))
    except (TypeError, ValueError):
        raise ValueError(
            f"paper_sizes must be the pair (s, p) of a Besov space, such as (1, 1), "
            f"got {smoothness!r}."
        ) from None
    sizes = theory.sizes(rows, s, p, inputs)
    if not isinstance(prior, priors.Prior):
        # Of the shrinkage priors, only the relaxed one meets its theorem.
        kind = checks.look_up("prior", prior, priors.BY_NAME | {"auto": priors.Relaxed})
        if not hasattr(kind, "from_paper"):
            names = [name for name, own in priors.BY_NAME.items() if hasattr(own, "from_paper")]
            raise ValueError(
                f"The paper gives the {kind.name} prior no values for the sizes (13). "
                f"With paper_sizes choose from: auto, {', '.join(names)}."
            )
        prior = kind.from_paper(sizes)
    assert isinstance(prior, priors.Prior)
    return prior, Network(inputs, sizes.L, sizes.W)


def _prior_for_custom_network(prior: str | priors.Prior) -> ContinuousPrior:
    if not isinstance(prior, priors.Prior):
        prior = checks.look_up("prior", prior, priors.BY_NAME | {"auto": priors.Mixture})()
    if not isinstance(prior, ContinuousPrior):
        raise ValueError(
            f"The {prior.name} prior needs the layers of a jaxbnn.Network. "
            "With a CustomNetwork choose from: auto, gaussian, mixture, relaxed, horseshoe."
        )
    if prior.is_sparse:
        narrowest = WIDEST_SPARSE_SPIKE * prior.components().slab_variance ** 0.5
        raise ValueError(
            "Only moves on the layers of a jaxbnn.Network cross so narrow a spike. "
            f"With a CustomNetwork raise spike_scale to {1.05 * narrowest:.2g} or more."
        )
    return prior


def _chosen_sampler(sampler: str | samplers.Sampler) -> samplers.Sampler | None:
    """None stands for "auto"."""
    if isinstance(sampler, samplers.Sampler):
        return sampler
    kind = checks.look_up("sampler", sampler, {"auto": None, **samplers.BY_NAME})
    return kind() if kind else None


def _sampler_for(prior: priors.Prior, chosen: samplers.Sampler | None) -> samplers.Sampler:
    suitable = [kind for kind in samplers.BY_NAME.values() if isinstance(prior, kind.prior_family)]
    sampler = chosen or suitable[0]()
    if not isinstance(prior, sampler.prior_family):
        raise ValueError(
            f"The {sampler.name} sampler cannot sample the {prior.name} prior. "
            f"Choose from: auto, {', '.join(kind.name for kind in suitable)}."
        )
    return sampler


def _check_network(network: AnyNetwork | None, inputs: int) -> None:
    if network is None:
        return
    check_is_network(network)
    if isinstance(network, CustomNetwork):
        check_apply(network, inputs)
    elif network.inputs != inputs:
        raise ValueError(
            f"x has {inputs} input column(s) but the network takes {network.inputs}. "
            f"Use Network(inputs={inputs}, ...)."
        )
