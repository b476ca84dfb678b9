"""Imports point one way, from the front doors to the formulas."""

import ast
import inspect
from pathlib import Path

import jaxbnn
from jaxbnn.fitting.settings import resolve_settings

LAYERS = [
    "cli",
    "study estimator",
    "report",
    "fitting",
    "identity memory sparse_start posterior interop",
    "settings inclusion",
    "auto draws",
    "samplers",
    "engine",
    "tuning",
    "kernels",
    "model",
    "priors atoms hybrid",
    "custom_network wiring",
    "network likelihood",
    "theory",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "jaxbnn":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_no_layer_imports_one_above_it():
    package = Path(jaxbnn.__file__).parent
    pairs = {
        (path.relative_to(package).parts[0].removesuffix(".py"), other)
        for path in package.rglob("*.py")
        for other in imported_parts(path)
    }
    layered = [(own, other) for own, other in pairs if {own, other} <= set(DEPTH)]
    assert {own for pair in layered for own in pair} == set(DEPTH)
    assert [(own, other) for own, other in layered if DEPTH[other] < DEPTH[own]] == []


def test_a_description_has_the_defaults_of_fit():
    described, used = (inspect.signature(own).parameters for own in (resolve_settings, jaxbnn.fit))
    assert {name: described[name].default for name in described if name in used} == {
        name: used[name].default for name in described if name in used
    }
