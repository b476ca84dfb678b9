"""Stop a fit again and again, and compare it with one that ran through."""

import itertools

import numpy as np

from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.support.stopping import Stopped


class StopsOften(Checkpoint):
    """Its time is up after five chunks, which double from a single step."""

    visits = 0

    def visit(self, states, trace):
        self.visits += 1
        self._deadline = 0 if self.visits == 5 else np.inf
        super().visit(states, trace)


def fit_in_pieces(fit, folder):
    """The posterior of `fit(checkpoint=...)`, and the launches that it took."""
    for launches in itertools.count(1):
        try:
            return fit(checkpoint=StopsOften(folder)), launches
        except Stopped:
            pass


def assert_same(found, expected):
    x = expected.training_data()[0].to_numpy()[:8]
    np.testing.assert_array_equal(found.theta, expected.theta)
    np.testing.assert_array_equal(found.noise, expected.noise)
    np.testing.assert_array_equal(found.sample_start(x), expected.sample_start(x))
    assert (found.summary(), found.settings) == (expected.summary(), expected.settings)
