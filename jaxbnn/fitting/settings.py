"""Turn a fit's options into checked settings, with every default filled in."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbnn import likelihoods, theory
from jaxbnn.core import devices
from jaxbnn.core.custom_network import AnyNetwork, CustomNetwork, check_apply, check_is_network
from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.model import WHOLE_WEIGHTS, Prior, Sampler, Settings
from jaxbnn.core.network import Network
from jaxbnn.fitting.precision import chains_for
from jaxbnn.fitting.problem import Problem
from jaxbnn.models import auto
from jaxbnn.models.registry import PRIORS, SAMPLERS
from jaxbnn.posterior.predictive import check_targets
from jaxbnn.support import checks


def resolve_settings(
    rows: int,
    inputs: int,
    *,
    prior: Any,
    sampler: Any,
    likelihood: Any,
    network: AnyNetwork | None,
    paper_sizes: Sequence[float] | None,
    noise: float | None,
    standardize: bool,
    chains: int | None,
    draws: int,
    warmup: int | None,
    batch_size: int | None,
    mc_error: float | None = None,
    problem: Problem | None = None,
    for_accelerator: bool | None = None,
) -> Settings:
    """The likelihood is suited to the `problem`, if that is known."""
    _check_network(network, inputs)
    weight = None
    if problem and problem.weights is not None:
        weight = 2.0 ** math.ceil(math.log2(problem.weights.mean()))

    def named(name: Any) -> Any:
        kind = checks.look_up("likelihood", name, {"auto": None, **likelihoods.BY_NAME})
        own: Any = kind and (
            kind.by_name(problem.x, problem.y, problem.is_usual) if problem else kind()
        )
        return own.for_weights() if own and weight else own

    if not isinstance(likelihood, Likelihood):
        likelihood = named(likelihood)
    if noise is not None and likelihood and not likelihood.is_additive:
        raise ValueError(f"The {likelihood.name} likelihood has no noise level. Leave noise out.")
    if not isinstance(sampler, Sampler):
        kind = checks.look_up("sampler", sampler, {"auto": None, **SAMPLERS})
        sampler = kind and kind()
    if sampler and sampler.kind != "posterior" and auto.is_auto(prior):
        prior = sampler.default_prior.name
    if paper_sizes is not None:
        prior, network = _from_paper(rows, inputs, paper_sizes, prior, network)
    elif auto.is_auto(prior) and sampler and network is None:
        prior = sampler.default_prior()
    elif auto.is_auto(prior):
        rules_out_atoms = batch_size is not None or bool(weight)
        prior = auto.prior(inputs, network is not None, likelihood, rules_out_atoms)
    elif not isinstance(prior, Prior):
        family: Any = checks.look_up("prior", prior, {"auto": None, **PRIORS})
        prior = family.by_name(rows, inputs, network, _sampler_for(family, sampler, likelihood))
    is_plain = noise is not None or weight
    likelihood = likelihood or named("normal" if is_plain else prior.default_likelihood)
    if weight and not likelihood.takes_weights:
        raise ValueError(f"This {likelihood.name} likelihood {WHOLE_WEIGHTS}")
    if problem:
        check_targets(likelihood, problem.y)
        likelihood = likelihood.suited(problem.x, problem.y, problem.weights)
    sampler = _sampler_for(type(prior), sampler, likelihood)
    prior, network = prior.complete(rows, inputs, network)
    prior, levels = prior.with_levels(problem.level_counts() if problem else [])
    draws = checks.whole_number("draws", draws, 1)
    if warmup is None:
        warmup = sampler.warmup(rows, inputs, likelihood)
    if batch_size is not None:
        batch_size = checks.whole_number("batch_size", batch_size, 1)
    if mc_error is not None:
        mc_error = checks.number_between("mc_error", mc_error, 0.001, 1)
        if sampler.kind != "posterior":
            raise ValueError(f"{sampler.name} runs no Markov chain. Leave mc_error out.")
    if for_accelerator is None:
        for_accelerator = devices.should_vectorise()
    if for_accelerator and batch_size is None:
        batch_size = sampler.accelerator_batch(rows)
    else:
        batch_size = sampler.batch_size(rows, batch_size)
    settings = Settings(
        rows,
        inputs,
        network,
        prior,
        sampler,
        likelihood,
        None if noise is None else checks.number_between("noise", noise),
        bool(standardize),
        chains_for(mc_error, rows) if chains is None else checks.whole_number("chains", chains, 1),
        1 if sampler.kind == "point" else draws,
        checks.whole_number("warmup", warmup, 0),
        batch_size,
        mc_error=mc_error,
        for_accelerator=for_accelerator,
        weight=weight,
        levels=levels,
    )
    return replace(settings, sampler=sampler.complete(settings))


def wants_classes(likelihood: Any, noise: float | None) -> bool | None:
    """None if these options leave it to the target."""
    if not isinstance(likelihood, Likelihood):
        kind = checks.look_up("likelihood", likelihood, {"auto": None, **likelihoods.BY_NAME})
        likelihood = kind and kind()
    if likelihood is None and noise is None:
        return None
    return isinstance(likelihood, likelihoods.Classes)


def clipped_beyond(settings: Settings, largest: float) -> Settings:
    """With f clipped at the largest target's size, which raises no residual.

    It is rounded up to one digit, so that similar data share their compiled code.
    """
    unit = 10.0 ** math.floor(math.log10(largest or 1))
    clip = float(f"{unit * max(1, math.ceil(largest / unit)):g}")
    return replace(settings, network=replace(settings.network, clip=clip))


def _from_paper(
    rows: int, inputs: int, smoothness: Any, prior: str | Prior, network: AnyNetwork | None
) -> tuple[Prior, Network]:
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
    if not isinstance(prior, Prior):
        # Of the shrinkage priors, only the relaxed one meets its theorem.
        kind = checks.look_up("prior", prior, {"auto": PRIORS["relaxed"]} | PRIORS)
        if not hasattr(kind, "from_paper"):
            names = [name for name, own in PRIORS.items() if hasattr(own, "from_paper")]
            raise ValueError(
                f"The paper gives the {kind.name} prior no values for the sizes (13). "
                f"With paper_sizes choose from: auto, {', '.join(names)}."
            )
        prior = kind.from_paper(sizes)
    assert isinstance(prior, Prior)
    return prior, Network(inputs, sizes.L, sizes.W)


def _sampler_for(
    prior: type[Prior], chosen: Sampler | None, likelihood: Likelihood | None
) -> Sampler:
    suitable = [kind for kind in SAMPLERS.values() if issubclass(prior, kind.prior_family)]
    sampler = chosen or suitable[0]()
    if not issubclass(prior, sampler.prior_family):
        raise ValueError(
            f"The {sampler.name} sampler cannot sample the {prior.name} prior. "
            f"Choose from: auto, {', '.join(kind.name for kind in suitable)}."
        )
    if likelihood and not sampler.accepts(likelihood):
        raise ValueError(
            f"{sampler.name}, for the {prior.name} prior, cannot use the {likelihood.name} "
            "likelihood. Leave prior, sampler and network at their defaults."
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
