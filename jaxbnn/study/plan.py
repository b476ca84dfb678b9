"""What a sweep is asked to run, and the two presets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxbnn.support.checks import whole_number

# Far beyond any sweep that would end. They turn a slip of the keyboard into an error at once.
LIMITS = {
    "n": (2, 10_000_000),
    "seeds": (1, 1000),
    "chains": (1, 1024),
    "draws": (1, 100_000),
    "warmup": (0, 100_000_000),
}


@dataclass(frozen=True)
class Plan:
    """Every combination of function, prior, sampler, size and seed 0 to ``seeds - 1``.

    Repeated entries count once and sizes are sorted. ``warmup=None`` leaves it to the sampler.
    ``paper_sizes`` is passed to ``fit``.
    """

    functions: Sequence[str]
    priors: Sequence[str]
    samplers: Sequence[str]
    sizes: Sequence[int]
    seeds: int
    chains: int
    draws: int
    warmup: int | None
    paper_sizes: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name in ("functions", "priors", "samplers", "sizes"):
            entries = getattr(self, name)
            if isinstance(entries, str) or len(entries) == 0:
                raise ValueError(f"{name} must be a list with at least one entry, got {entries!r}")
            object.__setattr__(self, name, tuple(dict.fromkeys(entries)))
        object.__setattr__(self, "sizes", tuple(sorted(_count("n", n) for n in self.sizes)))
        for name in ("seeds", "chains", "draws"):
            _count(name, getattr(self, name))
        if self.warmup is not None:
            _count("warmup", self.warmup)


def _count(name: str, value: int) -> int:
    return whole_number(name, value, *LIMITS[name])


@dataclass(frozen=True)
class Shard:
    """Every ``count``-th cell, from number ``index``."""

    index: int
    count: int

    def __str__(self) -> str:
        return "the sweep" if self.count == 1 else f"shard {self.index}/{self.count}"


WHOLE = Shard(0, 1)
DEFAULT = Plan(
    functions=("cantor", "inverse_log", "blocks", "heavisine"),
    priors=("atoms", "mixture"),
    samplers=("auto",),
    sizes=(128, 512, 2048, 8192, 32768),
    seeds=5,
    chains=4,
    draws=100,
    warmup=None,
)
QUICK = replace(DEFAULT, sizes=(128, 512, 2048), seeds=2, chains=2, draws=32)
