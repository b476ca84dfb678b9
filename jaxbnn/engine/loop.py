"""Run a program's stages for all chains, from the beginning or from a checkpoint."""

from typing import Any, NamedTuple

import jax
from threadpoolctl import threadpool_limits

from jaxbnn.core.program import Program, Record
from jaxbnn.engine.chains import Chains
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.engine.progress import progress_bar
from jaxbnn.engine.trail import Trail
from jaxbnn.models.weights.state import Data


class Run(NamedTuple):
    """NumPy records, with leading axes (chains,) and (chains, draws)."""

    start: Record
    draws: Record


class Engine(NamedTuple):
    """How chains are run. None of it changes their draws, beyond rounding if rows are split."""

    progress: bool = False
    splits_rows: bool = False
    checkpoint: Checkpoint | None = None

    def search(self, program: Program, data: Data, chains: int, steps: int, seed: int) -> Record:
        """The last record of a run that looks for another's starting points."""
        other_seed = seed ^ 2**31
        return self._run("start", program, data, chains, steps, 1, other_seed, None).draws

    def run(
        self,
        program: Program,
        data: Data,
        *,
        chains: int,
        warmup: int,
        draws: int,
        seed: int,
        origins: Any = None,
    ) -> Run:
        """`origins` are the chains' starting points, unless the program looks for its own."""
        if program.search is not None:
            found = self.search(program.search, data, chains, 0, seed).parameters
            origins = jax.tree.map(lambda leaf: leaf[:, 0], found)
        return self._run("chains", program, data, chains, warmup, draws, seed, origins)

    def _run(
        self,
        part: str,
        program: Program,
        data: Data,
        count: int,
        warmup: int,
        draws: int,
        seed: int,
        origins: Any,
    ) -> Run:
        stages, checkpoint = program.stages(warmup, draws), self.checkpoint
        total = sum(stage.repeats for stage in stages)
        with (
            jax.enable_x64(program.needs_float64 or jax.enable_x64.value),
            # Every core already runs a chain, and LAPACK's threads would spin waiting for one.
            threadpool_limits(1, "blas"),
            progress_bar(total, stages[-1].is_optional, self.progress) as show,
        ):
            chains = Chains(program, data, origins, count, seed, self.splits_rows)
            if checkpoint and (saved := checkpoint.load(part, chains.forms(stages[-1].step))):
                states, trail = saved
                chains.resume(states)
                show(f"resuming the {part}", min(trail.steps, total))
            else:
                trail = Trail(chains.begin(dict.fromkeys(stage.step for stage in stages)))
            end = made = 0
            for stage in stages:
                if stage.is_optional and program.has_mixed(trail.thinned(made, draws)):
                    break
                end, made = end + stage.repeats, made + stage.repeats * stage.keep
                while trail.steps < end:
                    taken, records = chains.advance(
                        stage.step, trail.steps + 1, end - trail.steps, stage.keep
                    )
                    trail.steps += taken
                    trail.kept += [records] * stage.keep
                    show("start" if part == "start" else stage.label, trail.steps)
                    if checkpoint:
                        checkpoint.visit(chains.states, trail)
            if checkpoint:
                checkpoint.finish(chains.states, trail)
        return Run(trail.start, trail.thinned(made, draws))
