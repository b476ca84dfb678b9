"""Turn a fit's options into checked settings, with every default filled in."""

from dataclasses import asdict, dataclass
from typing import Any

from jaxbnn import checks, priors, samplers
from jaxbnn.engine.program import Program
from jaxbnn.model import Model
from jaxbnn.network import Network
from jaxbnn.priors.base import WeightPrior


@dataclass(frozen=True)
class Settings:
    rows: int
    network: Network
    prior: priors.Prior
    sampler: samplers.Sampler
    noise: float | None
    standardize: bool
    chains: int
    draws: int
    warmup: int
    batch_size: int

    def program(self) -> Program:
        assert isinstance(self.prior, WeightPrior)
        model = Model(self.network, self.prior, self.rows, learns_noise=self.noise is None)
        return self.sampler.program(model, self.batch_size)

    def describe(self) -> dict[str, Any]:
        """The settings as plain JSON values."""
        description = asdict(self)
        description["prior"]["name"] = self.prior.name
        description["sampler"]["name"] = self.sampler.name
        return description


def resolve_settings(
    rows: int,
    inputs: int,
    *,
    prior: str | priors.Prior = "auto",
    sampler: str | samplers.Sampler = "auto",
    network: Network | None = None,
    noise: float | None = None,
    standardize: bool = True,
    chains: int = 4,
    draws: int = 200,
    warmup: int | None = None,
    batch_size: int | None = None,
) -> Settings:
    if not isinstance(prior, priors.Prior):
        prior = checks.look_up("prior", prior, priors.BY_NAME)()
    if not isinstance(sampler, samplers.Sampler):
        sampler = checks.look_up(
            "sampler", sampler, {"auto": samplers.BY_NAME["sghmc"]} | samplers.BY_NAME
        )()
    if network is None:
        network = Network(inputs, depth=3, width=32)
    elif not isinstance(network, Network):
        raise ValueError(f"network must be a jaxbnn.Network, got {network!r}.")
    elif network.inputs != inputs:
        raise ValueError(
            f"x has {inputs} input column(s) but the network takes {network.inputs}. "
            f"Use Network(inputs={inputs}, ...)."
        )
    if batch_size is not None:
        batch_size = checks.whole_number("batch_size", batch_size, 1)
    return Settings(
        rows,
        network,
        prior,
        sampler,
        None if noise is None else checks.number_between("noise", noise),
        bool(standardize),
        checks.whole_number("chains", chains, 1),
        checks.whole_number("draws", draws, 1),
        sampler.default_warmup if warmup is None else checks.whole_number("warmup", warmup, 0),
        sampler.batch_size(rows, batch_size),
    )
