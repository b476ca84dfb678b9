"""Pickles name each class by its module. These modules of release 0.1.0 have since moved."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# Where the classes of each are now. None leaves an object as its bare attributes.
MOVED = {
    "network": "core.network",
    "custom_network": "core.custom_network",
    "diagnostics": "posterior.diagnostics",
    "hybrid.corners": "models.hybrid.corners",
    **dict.fromkeys(["draws", "atoms.draws", "hybrid.draws", "scaling"]),
    **{
        f"priors.{name}": "priors"
        for name in [
            "adaptive",
            "atoms",
            "gaussian",
            "horseshoe",
            "hybrid",
            "mixture",
            "relaxed",
            "spike_slab",
        ]
    },
    **{
        f"samplers.{name}": "samplers"
        for name in [
            "alternating",
            "mclmc",
            "nuts",
            "point_estimates",
            "reversible_jump",
            "stochastic_gradient",
            "svi",
        ]
    },
}


class Attributes:
    pass


def register() -> None:
    for old, new in MOVED.items():
        module = sys.modules[f"jaxbnn.{old}"] = ModuleType(f"jaxbnn.{old}")
        vars(module)["__getattr__"] = partial(_find, new)


def _find(home: str | None, name: str) -> Any:
    if not name[0].isupper():  # Tools probe every loaded module, which must import nothing.
        raise AttributeError(name)
    return getattr(import_module(f"jaxbnn.{home}"), name) if home else Attributes
