"""Fan a sweep's shards out through submitit: to worker processes here, or to a SLURM job array."""

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable

from jaxbnn.core.devices import available_devices, has_accelerator
from jaxbnn.study.cells import Cell, Outcome
from jaxbnn.study.plan import WHOLE, Plan, Shard
from jaxbnn.study.sweep import Sweep, notify, run_sweep
from jaxbnn.support.allowance import usable_cores
from jaxbnn.support.stopping import Stopped

MOST_LOCAL_WORKERS, SLURM_JOBS = 8, 16  # By default.
WORKERS_A_GPU = 4  # Each takes up to an eighth of its memory for a pass.
SLURM_DEFAULTS = {"job_name": "jaxbnn-sweep", "time": 240, "cpus_per_task": 4}
MOST_REQUEUES = 1000
YEAR = 365 * 24 * 60  # In minutes. submitit's local jobs must have a limit.
POLL_SECONDS, SLURM_POLL_SECONDS = 0.5, 10


@dataclass
class Worker(Checkpointable):
    """One shard. A requeued job calls it again, and it continues from the sweep's folder."""

    plan: Plan
    folder: Path
    shard: Shard
    gpu: str | None = None  # A local worker's CUDA_VISIBLE_DEVICES.

    def __call__(self) -> None:
        if self.gpu is not None:
            # submitit ignores SIGTERM, by which the sweep stops its local workers.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        # A job that was still queued when the sweep was run again has a twin.
        run_sweep(self.plan, self.folder, self.shard, waits=True)


def run_jobs(
    plan: Plan,
    folder: Path,
    workers: int | None = None,
    slurm: Mapping[str, str] | None = None,
    deadline: float = math.inf,
) -> Outcome:
    """`run_sweep` in several processes: on SLURM with these sbatch options, or if None, here.

    If this one is killed they carry on, and the last to end writes the report.
    """
    if slurm is not None and not shutil.which("sbatch"):
        raise ValueError("There is no sbatch here. Run this on a SLURM login node.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The GPUs are the workers'.
    sweep = Sweep(plan, folder)
    count = min(
        workers or (_local_workers(plan) if slurm is None else SLURM_JOBS), len(sweep.cells)
    )
    with sweep.claimed(WHOLE) if count > 1 else nullcontext():
        shares = {}
        for shard in (Shard(index, count) for index in range(count)):
            with sweep.claimed(shard):  # Refuses if an earlier run's workers live on.
                shares[shard] = sweep.waiting(shard)
        shares = {shard: cells for shard, cells in shares.items() if cells}
        waiting = [cell for cells in shares.values() for cell in cells]
        notify(sweep.describe(WHOLE, waiting))
        tasks = [Worker(plan, folder.resolve(), shard) for shard in shares]
        logs = folder.resolve() / "jobs"
        started = _local(tasks, logs) if slurm is None else _on_slurm(tasks, logs, slurm)
        has_ended = _have_exited if slurm is None else _have_left_the_queue
        with started as jobs:
            if jobs:
                notify(f"Started job(s) {', '.join(job.job_id for job in jobs)}. Logs: {logs}")
            _follow(sweep, waiting, partial(has_ended, jobs), deadline)
        for job, cells in zip(jobs, shares.values(), strict=True):
            for cell in cells:
                if not _state(sweep, cell):
                    sweep.store.save_failure(cell, f"its job ended first; see {job.paths.stderr}")
        return sweep.merge()


def _follow(
    sweep: Sweep, waiting: list[Cell], has_ended: Callable[[], bool], deadline: float
) -> None:
    """Log each cell as it ends, until the jobs have."""
    left, is_over = list(waiting), not waiting
    while not is_over:
        if time.monotonic() >= deadline:
            raise Stopped
        is_over = has_ended()
        for cell in list(left):
            if state := _state(sweep, cell):
                left.remove(cell)
                notify(f"[{len(waiting) - len(left)}/{len(waiting)}] {cell}: {state}")


def _have_exited(jobs: list[submitit.Job]) -> bool:
    time.sleep(POLL_SECONDS)
    return all(job.done() for job in jobs)


def _have_left_the_queue(jobs: list[submitit.Job]) -> bool:
    """submitit would ask `sacct`, which not every cluster has, and at last every ten minutes."""
    time.sleep(SLURM_POLL_SECONDS)
    listed = subprocess.run(
        ["squeue", "--me", "--all", "-ho", "%F"], capture_output=True, text=True
    )
    return listed.returncode == 0 and jobs[0].job_id.partition("_")[0] not in listed.stdout.split()


def _state(sweep: Sweep, cell: Cell) -> str | None:
    if result := sweep.store.load(cell):
        return f"{result.metrics['seconds']:.1f} s"
    return (reason := sweep.store.load_failure(cell)) and f"FAILED ({reason})"


def _local_workers(plan: Plan) -> int:
    """A cell leaves a GPU idle while it compiles and scores, so several share each one."""
    if has_accelerator():
        count = len(available_devices())
        can_share = available_devices()[0].platform == "gpu"
        return max(count, min(can_share * WORKERS_A_GPU * count, usable_cores() // 2))
    return min(max(usable_cores() // plan.chains, 2), MOST_LOCAL_WORKERS)


@contextmanager
def _local(tasks: list[Worker], logs: Path) -> Iterator[list[submitit.Job]]:
    """Share out the GPUs. On leaving, have running workers save and stop.

    Each sees every core, because XLA would round differently on fewer.
    """
    executor, jobs = submitit.LocalExecutor(logs, max_num_timeout=MOST_REQUEUES), []
    executor.update_parameters(timeout_min=YEAR)
    gpus = ",".join(map(str, range(len(available_devices())))) * has_accelerator()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", gpus).split(",")
    try:
        # Workers inherit this. On Ctrl-C submitit would kill them before they have saved.
        earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for index, task in enumerate(tasks):
                task.gpu = visible[index % len(visible)]
                jobs.append(executor.submit(task))
        finally:
            signal.signal(signal.SIGINT, earlier)
        yield jobs
    finally:
        while running := [job for job in jobs if not job.done()]:
            for job in running:
                os.kill(int(job.job_id), signal.SIGTERM)  # The job's id is its controller's.
            time.sleep(POLL_SECONDS)


@contextmanager
def _on_slurm(
    tasks: list[Worker], logs: Path, options: Mapping[str, str]
) -> Iterator[list[submitit.Job]]:
    """One job array. On a stop, cancel what still runs, which then saves."""
    executor = submitit.SlurmExecutor(logs, max_num_timeout=MOST_REQUEUES)
    given = {name.replace("-", "_"): value for name, value in options.items()}
    executor.update_parameters(
        additional_parameters=SLURM_DEFAULTS | {"requeue": True} | given,
        setup=["export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"],  # srun may not inherit them.
    )
    try:
        jobs = executor.submit_array(tasks)
    except FailedJobError as error:
        raise ValueError(f"SLURM refused the jobs: {error}") from None
    try:
        yield jobs
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise
