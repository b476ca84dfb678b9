"""Estimate a fit's memory from its settings, before anything of that size is allocated."""

import math
from typing import NamedTuple

import jax

from jaxbnn.core import devices
from jaxbnn.core.model import Settings
from jaxbnn.engine.compiled import LONGEST_CHUNK
from jaxbnn.fitting.precision import MOST_ROUNDS
from jaxbnn.models.registry import model_of
from jaxbnn.support.allowance import host_bytes

LIBRARIES = 7e8  # Bytes of Python, JAX and the compiler.
TABLE_COPIES, DRAW_COPIES = 5, 3  # On the host: as given, encoded, scaled, sorted; joined, kept.
STATE_OVER_DRAW = 24  # Momenta, tuning, gradients and the like.
COMFORTABLE = 0.7  # Of a device's memory. Above it rows are split, as an estimate may be low.


class Estimate(NamedTuple):
    """Bytes by what they hold."""

    host: dict[str, float]
    device: dict[str, float]  # On the fullest one.
    local_devices: int


def should_split_rows(settings: Settings, asked: bool | None) -> bool:
    """Whether to split the rows, unless that was `asked`. Refuses a fit that cannot fit."""
    by_chains, by_rows = (estimate(settings, splits_rows) for splits_rows in (False, True))
    if asked is None:
        asked = _pressure(by_chains) > COMFORTABLE and _pressure(by_rows) < 0.8 * _pressure(
            by_chains
        )
    for place, parts, limit in _demands(by_rows if asked else by_chains):
        if sum(parts.values()) > limit:
            raise ValueError(_refusal(settings, place, parts, limit))
    return asked


def estimate(settings: Settings, splits_rows: bool) -> Estimate:
    sizes, chains = model_of(settings).memory(settings), settings.chains
    used = devices.available_devices() if splits_rows else devices.for_chains(chains)
    held, shares = (chains, len(used)) if splits_rows else (math.ceil(chains / len(used)), 1)
    running = held if devices.should_vectorise() else 1
    made = settings.draws * (MOST_ROUNDS if settings.mc_error else sizes.rounds)
    host = {
        "libraries": LIBRARIES,
        "rows": TABLE_COPIES * 8.0 * settings.rows * (settings.inputs + 1),
        "draws": DRAW_COPIES * sizes.draw * chains * made * settings.likelihood.functions,
    }
    device = {
        "rows": (sizes.table + held * sizes.waiting_chain + running * sizes.running_chain) / shares,
        "chains": sizes.draw * (held + running) * (LONGEST_CHUNK + STATE_OVER_DRAW) / 2,
    }
    return Estimate(host, device, math.ceil(len(used) / jax.process_count()))


def _demands(needs: Estimate) -> list[tuple[str, dict[str, float], float]]:
    """For each memory: its name, what it must hold, and its size."""
    if limit := devices.device_bytes():
        return [("each device", needs.device, limit), ("this machine", needs.host, host_bytes())]
    both = {
        name: needs.host.get(name, 0) + needs.local_devices * needs.device.get(name, 0)
        for name in needs.host | needs.device
    }
    return [("this machine", both, host_bytes())]


def _pressure(needs: Estimate) -> float:
    _, parts, limit = _demands(needs)[0]
    return sum(parts.values()) / limit


def _refusal(settings: Settings, place: str, parts: dict[str, float], limit: float) -> str:
    weights = f" of {settings.network.size:,} weights" if settings.network else ""
    smaller = " or a smaller network" if settings.network else ""
    cause, remedy = {
        "draws": (
            f"{settings.chains:,} chain(s) of {settings.draws:,} draw(s){weights}",
            f"Ask for fewer chains or draws{smaller}.",
        ),
        "chains": (f"{settings.chains:,} chain(s){weights}", f"Ask for fewer chains{smaller}."),
        "rows": (
            f"{settings.rows:,} rows of {settings.inputs:,} input(s)",
            f"Use fewer rows, inputs or chains{smaller}, or split the rows over more devices.",
        ),
        "libraries": ("JAX itself", "Ask the scheduler for more memory."),
    }[largest := max(parts, key=parts.__getitem__)]
    return (
        f"This fit needs about {_gigabytes(sum(parts.values()))}, and {place} has "
        f"{_gigabytes(limit)}. Of that, {_gigabytes(parts[largest])} is for {cause}. {remedy}"
    )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{int(size < 1e11)}f} GB"
