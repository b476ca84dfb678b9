"""The fits whose half-finished checkpoints lie in `stored/half-finished-1`."""

import numpy as np

import jaxbnn
from jaxbnn.priors import Adaptive, Hybrid, SpikeSlab
from jaxbnn.samplers import MAP, Alternating, CoinSGHMC, LeastSquares, ReversibleJump

X = np.column_stack([np.arange(16), np.arange(16) % 5])
Y = X[:, 0] % 3 + X[:, 1]
LINEAR = {"prior": "gaussian", "network": jaxbnn.Network(2, depth=0)}
SMALL = {"network": jaxbnn.Network(2, 2, 4), "sampler": CoinSGHMC(25, 50, start="adam")}
HYBRID = {"prior": Hybrid(width=4, depth=2, corners=16), "sampler": Alternating(most_rounds=1)}
ATOMS = {"prior": "atoms", "sampler": ReversibleJump(4, 14, 4, 1)}
FITS = {
    "hybrid": HYBRID,
    "hybrid-warm-up": HYBRID,
    "hybrid-pilot": HYBRID | {"sampler": Alternating(most_rounds=1, pilot_rows=8)},
    "atoms": ATOMS,
    "atoms-warm-up": ATOMS,
    "atoms-one-input": ATOMS,
    "mixture": SMALL | {"prior": "mixture"},
    "horseshoe": SMALL | {"prior": "horseshoe"},
    "spike_slab": SMALL | {"prior": SpikeSlab(16), "sampler": CoinSGHMC(25, 50, start="atoms")},
    "adaptive": {"prior": Adaptive(rate=15, capacity=3), "sampler": SMALL["sampler"]},
    "least_squares": SMALL | {"sampler": LeastSquares("adam", 50), "warmup": 500},
    "map": LINEAR | {"sampler": MAP("adam", 50), "warmup": 500},
    **{name: LINEAR | {"sampler": name} for name in ("nuts", "mclmc", "svi")},
}


def inputs(name):
    return X[:, :1] if name.endswith("one-input") else X


def fit(name, folder):
    options = {"chains": 1, "warmup": 20, "draws": 4, "checkpoint": folder}
    return jaxbnn.fit(inputs(name), Y, **options | FITS[name])
