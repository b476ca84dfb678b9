"""Progress and time left on standard error: a bar in a terminal, plain lines elsewhere."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from jaxbnn.study.cells import Cell, Method


class Forecast:
    """Predicts the time left from the cells done so far, allowing for the cost to grow with n."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.waiting = Counter((cell.method, cell.n) for cell in cells)
        self.timings: dict[Method, dict[int, list[float]]] = defaultdict(dict)

    def record(self, cell: Cell, seconds: float) -> None:
        self.waiting[cell.method, cell.n] -= 1
        self.timings[cell.method].setdefault(cell.n, []).append(seconds)

    def seconds_left(self) -> float:
        sampling = sum(count * self._cost(*group) for group, count in self.waiting.items())
        uncompiled = sum(n not in self.timings.get(method, {}) for method, n in self.waiting)
        return sampling + uncompiled * self._compilation_cost()

    def _compilation_cost(self) -> float:
        groups = [times for sizes in self.timings.values() for times in sizes.values()]
        extra = [times[0] - np.median(times[1:]) for times in groups if len(times) > 1]
        return max(float(np.median(extra)), 0.0) if extra else 0.0

    def _cost(self, method: Method, n: int) -> float:
        # A method not yet timed borrows the timings of the first one.
        timings = self.timings.get(method) or next(iter(self.timings.values()))
        # The first fit at each size also compiles, so it counts only until there is a second.
        typical = {size: float(np.median(times[1:] or times)) for size, times in timings.items()}
        if n in typical:
            return typical[n]
        sizes = sorted(size for size in typical if len(timings[size]) > 1) or [max(typical)]
        growth = 0.0
        if len(sizes) > 1:
            small, large = sizes[-2:]
            growth = np.log(typical[large] / typical[small]) / np.log(large / small)
        return typical[sizes[-1]] * (n / sizes[-1]) ** float(np.clip(growth, 0, 1))


def run_each(cells: Sequence[Cell], run: Callable[[Cell], str | None]) -> None:
    """Show the cells as they are run. `run` returns the reason if one fails."""
    forecast, console = Forecast(cells), Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        refresh_per_second=2,
    )
    task = bar.add_task("", total=len(cells), left="")
    with bar if console.is_interactive else nullcontext():
        for done, cell in enumerate(cells, 1):
            bar.update(task, description=str(cell))
            started = time.perf_counter()
            failure = run(cell)
            forecast.record(cell, seconds := time.perf_counter() - started)
            left = f"about {timedelta(seconds=round(forecast.seconds_left()))} left"
            bar.update(task, completed=done, left=left)
            if failure is not None or not console.is_interactive:
                status = f"{seconds:.1f} s" if failure is None else f"FAILED ({failure})"
                console.out(f"[{done}/{len(cells)}] {cell}: {status}, {left}", highlight=False)
