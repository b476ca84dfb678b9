"""Run the cells that are not yet saved, then write the tables and the report."""

import sys
from pathlib import Path

import jaxbnn
from jaxbnn.storage import write_atomically
from jaxbnn.study.cells import Cell, Outcome, Result, list_cells
from jaxbnn.study.environment import describe_environment
from jaxbnn.study.measure import measure
from jaxbnn.study.plan import Plan
from jaxbnn.study.progress import SweepProgress
from jaxbnn.study.report import render_report
from jaxbnn.study.store import CellStore, DamagedCellError
from jaxbnn.study.tables import results_csv, slopes_csv

REPORT_NAME = "report.html"


def run_sweep(plan: Plan, folder: str | Path) -> Outcome:
    """Run ``plan``, reusing the cells saved in ``folder``, and write its three outputs there.

    The plan, the folder and the saved cells are all checked before the first fit. A cell whose
    chains all diverge is listed in the outcome's ``failures`` and not saved.
    """
    folder = Path(folder)
    # First, because it claims the CPU devices before a user's function can start JAX with one.
    environment = describe_environment()
    cells = list_cells(plan)
    store = CellStore(folder)

    results = {i: result for i, cell in enumerate(cells) if (result := _load(store, cell))}
    failures: dict[int, str] = {}
    waiting = [i for i in range(len(cells)) if i not in results]
    # Fits with the same size and method share a compilation.
    waiting.sort(key=lambda i: (cells[i].n, cells[i].method))
    _notify(f"{len(cells)} cells: {len(results)} already in {folder}, {len(waiting)} to run")

    with SweepProgress([cells[i] for i in waiting]) as progress:
        for i in waiting:
            progress.start(cells[i])
            try:
                results[i] = measure(cells[i], environment)
            except jaxbnn.SamplingError as error:
                failures[i] = str(error)
            else:
                store.save(cells[i], results[i])
            progress.finish(cells[i], failures.get(i))

    outcome = Outcome(
        cells,
        finished=[(cells[i], results[i]) for i in sorted(results)],
        failures=[(cells[i], failures[i]) for i in sorted(failures)],
    )
    write_atomically(folder / "results.csv", results_csv(outcome).encode())
    write_atomically(folder / "slopes.csv", slopes_csv(outcome).encode())
    write_atomically(folder / REPORT_NAME, render_report(outcome).encode())
    return outcome


def _load(store: CellStore, cell: Cell) -> Result | None:
    try:
        return store.load(cell)
    except DamagedCellError as error:
        _notify(f"{error}; computing it again")
        return None


def _notify(message: str) -> None:
    print(message, file=sys.stderr)
