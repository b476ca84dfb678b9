"""Named sets of options, whose annotations say what values they take."""

import math
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Annotated, Any, ClassVar, Self, get_args

from jaxbnn.support.checks import number_between, whole_number


def whole(low: int, high: float = math.inf) -> partial:
    return partial(whole_number, low=low, high=high)


def between(low: float, high: float) -> partial:
    return partial(number_between, low=low, high=high)


Count = Annotated[int, whole(1)]
Positive = Annotated[float, between(0, math.inf)]
Share = Annotated[float, between(0, 1)]


@dataclass(frozen=True)
class Options:
    """Plain numbers, saved as JSON. One whose default is None may be left open."""

    name: ClassVar[str]
    # Values that a description leaves out: those of every stored fit from before their option.
    unsaid: ClassVar[tuple[tuple[str, Any], ...]] = ()

    def __post_init__(self) -> None:
        for own in fields(self):
            if (value := getattr(self, own.name)) is not None or own.default is not None:
                for kind in (own.type, *get_args(own.type)):
                    for check in getattr(kind, "__metadata__", ()):
                        object.__setattr__(self, own.name, check(own.name, value))

    def describe(self) -> dict[str, Any]:
        own = {key: value for key, value in asdict(self).items() if (key, value) not in self.unsaid}
        return own | {"name": self.name}

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        given = {key: own for key, own in described.items() if key != "name"}
        return cls(**dict(cls.unsaid) | given)
