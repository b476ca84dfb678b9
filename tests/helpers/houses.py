"""One untidy table for many tests, with one set of options so that its fits share their code."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import jaxbnn

ROWS, NOISE = 240, 8.0
OPTIONS = {"prior": "mixture", "chains": 2, "draws": 40, "warmup": 1000}


def houses(rows, seed):
    """Price depends on area, town and garden, and not on luck or colour."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "code": [f"H{seed}-{row}" for row in range(rows)],
            "area": rng.uniform(40, 160, rows).round(1),
            "town": rng.choice(["Oslo", "Rome", "Bern"], rows),
            "garden": rng.random(rows) < 0.5,
            "luck": rng.normal(size=rows).round(2),
            "colour": rng.choice(["red", "blue"], rows),
        }
    )
    return table.assign(price=(truth(table) + NOISE * rng.normal(size=rows)).round(2))


def truth(table):
    by_town = table["town"].map({"Oslo": 40, "Rome": 0, "Bern": 70}).to_numpy(float)
    return (
        100 + 1.5 * abs(table["area"].to_numpy() - 80) + by_town + 25 * table["garden"].to_numpy()
    )


TABLE, NEW = houses(ROWS, 0), houses(60, 1)
X, Y = TABLE.drop(columns="price"), TABLE["price"]


@cache
def fitted():
    """The posterior, and the texts of its warnings about the data."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        posterior = jaxbnn.fit(X, Y, **OPTIONS)
    return posterior, [str(w.message) for w in caught if w.category is jaxbnn.DataWarning]
