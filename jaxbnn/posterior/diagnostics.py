"""Whether the draws can be trusted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxbnn.mcmc import health
from jaxbnn.mcmc.mixing import LARGEST_RHAT, LEAST_DRAWS, LEAST_ESS, monte_carlo_error, rhat_and_ess

CAVEATS = {
    "approximate": "These draws come from a variational approximation, not from the posterior. "
    "Their intervals may be too narrow or too wide, and R-hat and ESS do not apply.",
    "point": "This is a point estimate, not a posterior. It says nothing of the uncertainty in f, "
    "and intervals for y hold the noise alone.",
}


class SamplingWarning(UserWarning):
    """A fit ended, but its diagnostics call for care."""


class SamplingError(RuntimeError):
    """No chain gave usable draws."""


@dataclass(frozen=True)
class Summary:
    """Diagnostics of a fit. Print it to read them.

    Attributes
    ----------
    chains, draws
        Chains kept, and draws in each.
    rhat, worst_rhat
        Median and largest rank-normalised split R-hat of f over training inputs.
    ess, worst_ess
        Median and smallest bulk effective sample size of f there.
    noise
        Posterior mean of the noise's standard deviation. It is NaN for classes and counts.
    statistics
        The sampler's own figures, averaged over kept chains and draws.
    dropped_chains
        Failed chains, numbered from 0 as they were started, whose draws were left out.
    warnings
        What calls for care, in plain words.
    kind
        "posterior" from a sampler, "approximate" from `svi`, or "point" from `least_squares` and
        `map`. R-hat and ESS are NaN for the last two.
    mc_error
        The typical distance of the posterior mean of f from the exact one, in posterior standard
        deviations. It is NaN for those two, and for a posterior saved by 0.1.0.
    """

    chains: int
    draws: int
    rhat: float
    worst_rhat: float
    ess: float
    worst_ess: float
    noise: float
    statistics: dict[str, float]
    dropped_chains: tuple[int, ...]
    warnings: tuple[str, ...]
    kind: str = "posterior"
    mc_error: float = math.nan

    @property
    def caveat(self) -> str | None:
        """What the result is, if it is not a sample of the posterior."""
        return CAVEATS.get(self.kind)

    def __str__(self) -> str:
        rows = {
            "posterior": {
                "draws": f"{self.chains} chains of {self.draws}",
                "R-hat of f": f"{self.rhat:.3f} (worst {self.worst_rhat:.3f})",
                "ESS of f": f"{self.ess:.0f} (worst {self.worst_ess:.0f})",
                "Monte Carlo error": f"{self.mc_error:.2g} standard deviations of f",
            },
            "approximate": {"draws": f"{self.draws} from each of {self.chains} fit(s)"},
        }.get(self.kind, {}) | {
            **({} if math.isnan(self.noise) else {"noise": f"{self.noise:.4g}"}),
            **{name.replace("_", " "): f"{value:.3g}" for name, value in self.statistics.items()},
        }
        width = max(map(len, rows)) + 2
        lines = [self.caveat] if self.caveat else []
        lines += [f"{name:<{width}}{value}" for name, value in rows.items()]
        return "\n".join(
            lines + ([f"Warning: {text}" for text in self.warnings] or ["No warnings."])
        )


def triage(faults: Sequence[str | None], kind: str = "posterior") -> tuple[list[int], list[str]]:
    """Choose the chains to keep, and say what happened to the others."""
    sound = [chain for chain, fault in enumerate(faults) if fault is None]
    kept = sound or [chain for chain, fault in enumerate(faults) if fault != health.DIVERGED]
    advice = "Try a longer warmup, a smaller step_scale in the sampler, or standardize=True."
    if not kept:
        raise SamplingError(f"Every chain {health.DIVERGED}. {advice}")
    warnings = [
        f"Chain {chain} {fault}" + ("." if chain in kept else " and was left out.")
        for chain, fault in enumerate(faults)
        if fault is not None
    ]
    if not sound and kind == "approximate":
        warnings = [text for text in warnings if health.DIVERGED in text]
        warnings.append(
            "Every approximation fits far worse than the network that it started from. Mean-field "
            "inference underfits where the noise is small, so use sampler='auto'."
        )
    elif not sound:
        warnings.append(f"No chain is sound, so do not trust this posterior. {advice}")
    return kept, warnings


def summarise(
    values: NDArray,
    noise: NDArray,
    statistics: dict[str, NDArray],
    dropped_chains: Sequence[int],
    warnings: Sequence[str],
    kind: str = "posterior",
    diagnose: Callable[[dict], tuple[dict[str, float], list[str]]] = lambda _: ({}, []),
) -> Summary:
    """Summarise (chains, draws, inputs) values of f, adding warnings about mixing."""
    chains, draws, _ = values.shape
    means = {name: float(np.mean(value, dtype=float)) for name, value in statistics.items()}
    # An optimiser's chains are not meant to agree, and its draws have no autocorrelation.
    is_sampled = kind == "posterior"
    rhat, ess = rhat_and_ess(values) if is_sampled else np.full((2, 1), math.nan)
    typical_rhat, typical_ess = float(np.median(rhat)), float(np.median(ess))
    if is_sampled:
        figures, own = diagnose(statistics)
        means |= figures
        warnings = [*warnings, *_mixing_warnings(draws, typical_rhat, typical_ess, means), *own]
    return Summary(
        chains,
        draws,
        typical_rhat,
        float(rhat.max()),
        typical_ess,
        float(ess.min()),
        float(noise.mean()),
        means,
        tuple(dropped_chains),
        tuple(warnings),
        kind,
        monte_carlo_error(values) if is_sampled else math.nan,
    )


def _mixing_warnings(draws: int, rhat: float, ess: float, means: dict[str, float]) -> list[str]:
    warnings = []
    if draws < LEAST_DRAWS:
        warnings.append(f"Too few draws to judge mixing. Ask for at least {LEAST_DRAWS}.")
    elif math.isnan(rhat):
        warnings.append(
            "f is the same in every draw, so its intervals have no width. A sparse prior does "
            "this when it finds no signal; try prior='atoms'."
        )
    elif rhat > LARGEST_RHAT:
        warnings.append(
            f"The chains have not mixed (R-hat {rhat:.2f}, above {LARGEST_RHAT}), so intervals "
            "may be unreliable. Raise warmup and draws."
        )
    elif ess < LEAST_ESS:
        warnings.append(f"The draws are worth only {ess:.0f} independent ones. Raise draws.")
    if means.get("undone_rounds", 0) > 0.05:
        warnings.append(
            f"{means['undone_rounds']:.0%} of the rounds of gradient steps were unstable and were "
            "undone, which can bias the draws. Lower the sampler's step_scale."
        )
    return warnings
