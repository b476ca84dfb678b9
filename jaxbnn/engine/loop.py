"""Run a program's stages for all chains, from the beginning or from a checkpoint."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from threadpoolctl import threadpool_limits

from jaxbnn.core.data import Data
from jaxbnn.core.program import Pilot, Program, Record
from jaxbnn.engine.chains import Chains
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.engine.progress import progress_bar
from jaxbnn.engine.trace import Trace
from jaxbnn.mcmc.mixing import has_mixed


class Run(NamedTuple):
    """NumPy records, with leading axes (chains,) and (chains, draws)."""

    start: Record
    draws: Record


class Goal(NamedTuple):
    """It decides on further rounds of draws, in place of the program's own rule."""

    is_reached: Callable[[Record], bool]
    most_rounds: int


class Engine(NamedTuple):
    """How chains are run. None of it changes their draws, beyond rounding if rows are split."""

    progress: bool = False
    splits_rows: bool = False
    checkpoint: Checkpoint | None = None
    function: int = 0  # Which of a fit's several it is. Each has its own files there.

    def run(
        self,
        program: Program,
        data: Data,
        *,
        chains: int,
        warmup: int,
        draws: int,
        seed: int,
        goal: Goal | None = None,
        origins: Any = None,
    ) -> Run:
        if origins is None and program.pilot:
            origins = self.origins(program.pilot, data, chains, seed)
        return self._run("chains", program, data, chains, warmup, draws, seed, origins, goal)

    def origins(self, pilot: Pilot, data: Data, chains: int, seed: int) -> Any:
        own = seed ^ 2**31, pilot.origins and pilot.origins(chains)
        found = self._run("start", pilot.program, data, chains, pilot.warmup, 1, *own).draws
        if pilot.hand_over:
            return pilot.hand_over(found, data)
        return jax.tree.map(lambda leaf: leaf[:, 0], found.parameters)

    def _run(
        self,
        part: str,
        program: Program,
        data: Data,
        count: int,
        warmup: int,
        draws: int,
        seed: int,
        origins: Any = None,
        goal: Goal | None = None,
    ) -> Run:
        stages, checkpoint = program.stages(warmup, draws), self.checkpoint
        is_reached = goal.is_reached if goal else lambda own: has_mixed(own.diagnosed)
        if goal:
            further = [stages[-1]._replace(repeats=draws, is_optional=True)] * (
                goal.most_rounds - 1
            )
            stages = [stage for stage in stages if not stage.is_optional] + further
        total = sum(stage.repeats for stage in stages)
        with (
            jax.enable_x64(program.needs_float64 or jax.enable_x64.value),
            # Every core already runs a chain, and LAPACK's threads would spin waiting for one.
            threadpool_limits(1, "blas"),
            progress_bar(total, stages[-1].is_optional, self.progress) as show,
        ):
            chains = Chains(program, data, origins, count, seed, self.splits_rows)
            name = f"{part}{self.function or ''}"
            if checkpoint and (saved := checkpoint.load(name, chains.forms(stages[-1]))):
                states, trace = saved
                trace.align(sum(stage.repeats for stage in stages if not stage.keep))
                chains.resume(states)
                show(f"resuming the {part}", min(trace.steps, total))
            else:
                trace = Trace(chains.begin(stages))
            end = made = 0
            for stage in stages:
                if stage.is_optional and is_reached(trace.thinned(made, draws)):
                    break
                end, made = end + stage.repeats, made + stage.repeats * stage.keep
                while trace.steps < end:
                    taken, records = chains.advance(stage, trace.steps, end - trace.steps)
                    trace.steps += taken
                    trace.kept += [records] * stage.keep
                    show("start" if part == "start" else stage.label, trace.steps)
                    if checkpoint:
                        checkpoint.visit(chains.states, trace)
            if checkpoint:
                checkpoint.finish(chains.states, trace)
        return Run(trace.start, trace.thinned(made, draws))
