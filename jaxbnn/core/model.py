"""What `fit` asks of a sampler."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.program import Program
from jaxbnn.models.weights.prior.base import Prior, WeightPrior

Kind = Literal["posterior", "approximate", "point"]


class Sampler(ABC):
    """A sampler's options. Subclasses are frozen dataclasses of plain numbers."""

    name: ClassVar[str]
    default_warmup: ClassVar[int]
    kind: ClassVar[Kind] = "posterior"  # What it returns. For a point, chains are restarts.
    prior_family: ClassVar[type | tuple[type, ...]] = WeightPrior
    default_prior: ClassVar[str | None] = None  # The name that the prior "auto" then stands for.
    moves_masks: ClassVar[bool] = False  # Whether it can choose the weights outside a narrow spike.
    clips: ClassVar[bool] = False  # Whether a network that is chosen for it has a `clip`.

    @property
    def starts_as(self) -> "Sampler":
        """The sampler whose way to find starting points it takes."""
        return self

    def complete(self, rows: int, inputs: int, prior: Prior, network: AnyNetwork | None) -> Self:
        """The sampler with whatever was left open chosen for this model and shape of data."""
        return self

    def batch_size(self, rows: int, requested: int | None) -> int:
        """The number of rows that each step sees: all of them, unless overridden."""
        if requested is not None and requested < rows:
            raise ValueError(
                f"{self.name} reads all {rows} rows at every step, so batch_size={requested} "
                "cannot apply. Leave batch_size out: only the gradient samplers have minibatches."
            )
        return rows

    @abstractmethod
    def program(self, model: Any, batch_size: int) -> Program:
        """Bind the sampler to the model that goes with its family of priors."""
