"""The cells of a sweep, and what is recorded about each."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from jaxbnn.core.model import identity
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.models.registry import SAMPLERS
from jaxbnn.study.plan import Plan, Shard
from jaxbnn.study.protocol import METHOD_VERSION, NOISE, PROTOCOL_VERSION
from jaxbnn.study.truth import Truth, load_truth


class Method(NamedTuple):
    prior: str
    sampler: str

    @property
    def kind(self) -> str:
        """As in a fit's summary. "auto" stands for samplers of the posterior alone."""
        return SAMPLERS[self.sampler].kind if self.sampler in SAMPLERS else "posterior"

    def __str__(self) -> str:
        return f"{self.prior} / {self.sampler}"


@dataclass(frozen=True)
class Cell:
    """One fit. ``options`` are passed to ``fit``; ``settings`` are what they resolve to."""

    truth: Truth
    method: Method
    n: int
    seed: int
    options: dict[str, Any]
    settings: dict[str, Any]
    version: str | None = METHOD_VERSION  # Cells of release 0.1.0 and before have none.

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that decides the result. A saved cell is reused only if all of it matches."""
        # The default follows the device, and a login node must find the cells of GPU workers.
        sampler = {k: v for k, v in self.settings["sampler"].items() if k != "candidates"}
        return {
            "protocol": PROTOCOL_VERSION,
            "function": self.truth.name,
            "fingerprint": self.truth.fingerprint,
            "n": self.n,
            "seed": self.seed,
            "settings": identity(self.settings) | {"sampler": sampler},
        } | ({"method_version": self.version} if self.version else {})

    def __str__(self) -> str:
        return f"{self.truth.name}, {self.method}, n = {self.n}, seed {self.seed}"


@dataclass(frozen=True)
class Result:
    """A finished cell. ``band`` holds the posterior's mean, low and high on an even grid.

    With several inputs that grid lies on the cube's diagonal. ``distances`` are evenly spaced
    quantiles of the draws' errors, which cells of format 1 lack.
    """

    metrics: dict[str, float]
    statistics: dict[str, float]
    warnings: list[str]
    band: dict[str, list[float]]
    environment: dict[str, str]
    distances: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """A sweep's cells, with results in ``finished`` and reasons in ``failures``.

    ``smoother`` holds the linear smoother's error by function name, size and seed.
    """

    cells: list[Cell]
    finished: list[tuple[Cell, Result]]
    failures: list[tuple[Cell, str]]
    smoother: dict[tuple[str, int, int], float] = field(default_factory=dict)

    @property
    def missing(self) -> int:
        """How many cells other shards have yet to run."""
        return len(self.cells) - len(self.finished) - len(self.failures)

    @property
    def other_versions(self) -> list[str]:
        """A notice on each method whose cells another version of jaxbnn fitted."""
        versions = {cell.method: cell.version for cell in self.cells}
        return [
            f"All cells of {method} were fitted by jaxbnn {version or '0.1.0 or earlier'}. To "
            "measure this version, give another --out."
            for method, version in versions.items()
            if version != METHOD_VERSION
        ]

    def smoother_errors(self, truth: Truth) -> dict[int, list[float]]:
        """By size, over the seeds."""
        errors: dict[int, list[float]] = {}
        for (name, n, _), error in sorted(self.smoother.items()):
            if name == truth.name:
                errors.setdefault(n, []).append(error)
        return errors

    @property
    def truths(self) -> list[Truth]:
        return list({cell.truth.name: cell.truth for cell in self.cells}.values())

    @property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(cell.method for cell in self.cells))

    @property
    def sizes(self) -> list[int]:
        return sorted({cell.n for cell in self.cells})


def list_cells(plan: Plan) -> list[Cell]:
    """Check the whole plan and list its cells by function, method, size and seed."""
    truths = [load_truth(name) for name in plan.functions]
    kinds = {(truth.d, truth.is_chance) for truth in truths}
    methods = {kind: _resolve_methods(plan, *kind) for kind in kinds}
    return [
        Cell(truth, method, n, seed, options, settings[n])
        for truth in truths
        for method, (options, settings) in methods[truth.d, truth.is_chance].items()
        for n, seed in product(plan.sizes, range(plan.seeds))
    ]


def share(cells: list[Cell], shard: Shard) -> list[Cell]:
    """A shard's cells in the order to run them: fits of one size and method compile once."""
    return sorted(cells, key=lambda cell: (cell.n, cell.method))[shard.index :: shard.count]


def _resolve_methods(
    plan: Plan, d: int, is_chance: bool
) -> dict[Method, tuple[dict[str, Any], dict[int, dict[str, Any]]]]:
    methods = {}
    for prior, sampler in product(plan.priors, plan.samplers):
        options: dict[str, Any] = {
            "prior": prior,
            "sampler": sampler,
            "noise": NOISE,
            "chains": plan.chains,
            "draws": plan.draws,
            "warmup": plan.warmup,
        }
        if is_chance:
            options |= {"noise": None, "likelihood": "classes"}
        if plan.paper_sizes:  # The paper's inputs lie in [0, 1].
            options |= {"paper_sizes": plan.paper_sizes, "standardize": False}
        settings = {n: _described(n, d, options) for n in plan.sizes}
        labels = []
        for role in Method._fields:
            # "auto" is shown as another name if that name means the same at every size.
            name = settings[plan.sizes[0]][role]["name"]
            named = {n: _described(n, d, options | {role: name}) for n in plan.sizes}
            labels.append(name if named == settings else options[role])
        methods[Method(*labels)] = options, settings
    return methods


def _described(n: int, d: int, options: dict[str, Any]) -> dict[str, Any]:
    """A login node must find the cells of GPU workers, so all go by a CPU's defaults."""
    return describe_fit(n, d, **options, for_accelerator=False)
