"""Whether the draws can be trusted, judged on function values: weights are not identified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import special, stats

from jaxbnn.mcmc import health

LARGEST_RHAT = 1.1
LEAST_ESS = 50
LARGEST_ENERGY_ERROR = 100  # Kinks give rare large errors, so sound chains read well above 1.
AMPLE_RHAT, AMPLE_ESS = 1.05, 100  # A run that may lengthen itself stops at these.
DIAGNOSED_ROWS = 128
LEAST_DRAWS = 8  # A chain is split in two, and each half needs an autocorrelation.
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
        Posterior mean of the noise's standard deviation.
    statistics
        The sampler's own figures, averaged over kept chains and draws.
    dropped_chains
        Failed chains, numbered from 0 as they were started, whose draws were left out.
    warnings
        What calls for care, in plain words.
    kind
        "posterior" from a sampler, "approximate" from `svi`, or "point" from `least_squares` and
        `map`. R-hat and ESS are NaN for the last two.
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
            },
            "approximate": {"draws": f"{self.draws} from each of {self.chains} fit(s)"},
        }.get(self.kind, {}) | {
            "noise": f"{self.noise:.4g}",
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
) -> Summary:
    """Summarise (chains, draws, inputs) values of f, adding warnings about mixing."""
    chains, draws, _ = values.shape
    means = {name: float(np.mean(value, dtype=float)) for name, value in statistics.items()}
    if "N" in statistics:
        sizes, counts = np.unique(statistics["N"], return_counts=True)
        means |= {f"P(N={n})": float(c / counts.sum()) for n, c in zip(sizes, counts, strict=True)}
    # An optimiser's chains are not meant to agree, and its draws have no autocorrelation.
    is_sampled = kind == "posterior"
    rhat, ess = _mixing(values) if is_sampled else np.full((2, 1), math.nan)
    if "global_scale" in statistics:  # It mixes far more slowly than f.
        means["global_scale_rhat"] = float(_mixing(statistics["global_scale"][..., None])[0][0])
    typical_rhat, typical_ess = float(np.median(rhat)), float(np.median(ess))
    if is_sampled:
        warnings = [*warnings, *_mixing_warnings(draws, typical_rhat, typical_ess, means)]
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
    )


def diagnosed_rows(rows: int) -> NDArray:
    """The evenly spaced rows at which f is watched."""
    return ((np.arange(DIAGNOSED_ROWS) + 0.5) * rows / DIAGNOSED_ROWS).astype(int)


def has_mixed(values: NDArray) -> bool:
    """Whether (chains, draws, inputs) values of f leave no reason to sample on."""
    rhat, ess = _mixing(values)
    return bool(np.median(rhat) <= AMPLE_RHAT and np.median(ess) >= AMPLE_ESS)


def _mixing(values: NDArray) -> tuple[NDArray, NDArray]:
    """R-hat and ESS at each input where f varies, or one NaN each if they cannot be judged."""
    # Where f is the same in every draw, as when it is clipped, there is nothing to mix.
    varies = np.ptp(values, axis=(0, 1)) > 0
    if values.shape[1] < LEAST_DRAWS or not varies.any():
        return np.array([math.nan]), np.array([math.nan])
    half, values = values.shape[1] // 2, values[..., varies]
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    bulk, tails = map(_normal_scores, (halves, abs(halves - np.median(halves, axis=(0, 1)))))
    count = half * len(halves)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.fmax(gelman_rubin(bulk), gelman_rubin(tails))
        correlation_time = np.maximum(count / effective_sample_size(bulk), 1 / math.log10(count))
    return np.where(np.isnan(rhat), np.inf, rhat), np.nan_to_num(count / correlation_time)


def _normal_scores(values: NDArray) -> NDArray:
    """Rank-normalise over chains and draws. BlackJAX's own would take two seconds to compile."""
    ranks = stats.rankdata(np.concatenate(values), axis=0)
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(values.shape)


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
    if means.get("mask_turnover") == 0:
        warnings.append(
            "No weight crossed between spike and slab, so the draws keep the sparsity pattern of "
            "their start. Widen the spike, or use sampler='auto'."
        )
    if means.get("N_turnover", 1) < 0.05:
        warnings.append(
            f"N changed at only {means['N_turnover']:.1%} of the draws, so its probabilities are "
            "rough. Raise chains."
        )
    if means.get("global_scale_rhat", 1) > LARGEST_RHAT:
        warnings.append(
            f"The horseshoe's global scale has not mixed (R-hat {means['global_scale_rhat']:.2f}), "
            "so read it and the learned sparsity as orders of magnitude. Raise warmup and draws."
        )
    if means.get("at_capacity", 0) > 0.01:
        warnings.append(
            f"N was at its largest allowed value in {means['at_capacity']:.0%} of the draws, so "
            "the posterior is cut short. Raise the prior's capacity."
        )
    if means.get("ports_full", 0) > 0.01:
        warnings.append(
            f"As many gates were open as the prior allows in {means['ports_full']:.0%} of the "
            "draws, so inputs may be missing. Raise most_inputs in jaxbnn.priors.Hybrid."
        )
    if means.get("undone_rounds", 0) > 0.05:
        warnings.append(
            f"{means['undone_rounds']:.0%} of the rounds of gradient steps were unstable and were "
            "undone, which can bias the draws. Lower the sampler's step_scale."
        )
    if means.get("energy_error", 0) > LARGEST_ENERGY_ERROR:
        warnings.append(
            f"MCLMC's energy varied {means['energy_error']:.0f} times as much as it was tuned "
            "for, which can bias the draws. Use sampler='auto', or lower step_scale."
        )
    if means.get("divergences", 0) > 0.01:
        warnings.append(
            f"{means['divergences']:.0%} of NUTS trajectories diverged, which can bias the "
            "draws. Raise target_acceptance, or widen the prior's spike."
        )
    return warnings
