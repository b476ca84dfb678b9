"""What a run has recorded so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.program import Record


@dataclass
class Trace:
    start: Record  # (chains,)
    steps: int = 0  # Taken since the start, over all stages.
    kept: list[Record] = field(default_factory=list)  # Pieces of (chains, draws).

    def align(self, warmup_steps: int) -> None:
        """Find the place in today's stages. The release that saved the run may have had others."""
        made = sum(piece.noise.shape[1] for piece in self.kept)
        self.steps = warmup_steps + made if made else min(self.steps, warmup_steps)

    def thinned(self, made: int, draws: int) -> Record:
        """`draws` evenly spaced records of the first `made`. A resumed run may hold more.

        The first quarter of a lengthened run counts as warm-up.
        """
        chosen = np.linspace(made - 1, min(made // 4, made - draws), draws).round().astype(int)
        index = slice(draws) if made == draws else chosen[::-1]
        return jax.tree.map(lambda leaf: leaf[:, index], joined(self.kept))


def joined(pieces: Sequence[Record]) -> Record:
    """Concatenate along the draws, padding with zeros those made before the chains grew."""
    return jax.tree.map(_join, *pieces)


def _join(*parts: NDArray) -> NDArray:
    def padded(part: NDArray) -> NDArray:
        missing = np.subtract(parts[-1].shape[2:], part.shape[2:])
        return np.pad(part, [(0, 0), (0, 0), *((0, n) for n in missing)]) if any(missing) else part

    return np.concatenate([padded(part) for part in parts], axis=1)
