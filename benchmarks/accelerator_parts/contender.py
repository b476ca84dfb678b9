"""A process of its own for each measurement, which keeps its compiled code between calls."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock


def contender(
    variables: Mapping[str, str], cores: Iterable[int] = (), packages: Iterable[str] = ()
) -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(1, get_context("spawn"), _set_up, (set(cores),))
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(sys, "path", [*packages, *sys.path]),
    ):
        pool.submit(int)  # The process starts now, with these variables and this path.
    return pool


def _set_up(cores: set[int]) -> None:
    warnings.simplefilter("ignore")  # The parts report R-hat themselves.
    if cores:
        os.sched_setaffinity(0, cores)
