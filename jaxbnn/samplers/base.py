"""What `fit` asks of a sampler."""

from abc import ABC, abstractmethod
from typing import ClassVar

from jaxbnn.engine.program import Program
from jaxbnn.model import Model


class Sampler(ABC):
    """A sampler's options. Subclasses are frozen dataclasses of plain numbers."""

    name: ClassVar[str]
    default_warmup: ClassVar[int]

    @abstractmethod
    def batch_size(self, rows: int, requested: int | None) -> int:
        """The number of rows that each step sees."""

    @abstractmethod
    def program(self, model: Model, batch_size: int) -> Program:
        """Bind the sampler to a model."""
