"""One method's scores on one split of a table. Lower is better in all."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from result_cache import Values
from speed_parts.worker import stopwatch

from suite_parts.methods import CLASSES, COUNT, METHODS, REGRESSION

TASKS = {"regression": REGRESSION, "binary": CLASSES, "multiclass": CLASSES, "count": COUNT}
TRAINING_SHARE = 0.75
CALIBRATING_SHARE = 0.2


def crps(draws: np.ndarray, y: np.ndarray) -> float:
    """The mean continuous ranked probability score of (draws, rows) new observations."""
    shares = (np.arange(len(draws)) + 0.5) / len(draws)
    half_spread = (2 * shares - 1) @ np.sort(draws, axis=0) / len(draws)
    return float(np.mean(abs(draws - y).mean(axis=0) - half_spread))


def score_split(table: str, method: str, split: int, file: list[str]) -> Values:
    """`file` is a path and a digest of its content. Its folder names the task."""
    task, own = TASKS[Path(file[0]).parent.name], METHODS[method]
    rows = pd.read_csv(file[0]).sample(frac=1, random_state=split)
    x, y = rows.iloc[:, :-1], rows.iloc[:, -1].to_numpy()
    y = pd.factorize(y, sort=True)[0] if task == CLASSES else y.astype(float)
    end = int(TRAINING_SHARE * len(y))
    import_module(own.preloaded)
    with stopwatch() as times:
        forecaster = own.fit(task, x[:end], y[:end])
    mean, draws, log_chance = forecaster(x[end:], y[end:])
    if task != REGRESSION:
        return {"seconds": times["seconds"], "NLL": float(-log_chance.mean())}
    if draws is None:  # A point forecast borrows the errors of a second fit, on rows held out.
        kept = int((1 - CALIBRATING_SHARE) * end)
        second = own.fit(task, x[:kept], y[:kept])(x[kept:end], y[kept:end])
        draws = mean + (y[kept:end] - second.mean)[:, None]
    rmse = float(np.sqrt(np.mean((mean - y[end:]) ** 2)))
    return {"seconds": times["seconds"], "RMSE": rmse, "CRPS": crps(draws, y[end:])}
