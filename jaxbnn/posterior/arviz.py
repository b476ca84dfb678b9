"""The posterior as ArviZ takes it. Weights are not identified, so f stands in for them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbnn import __version__
from jaxbnn.support import checks

if TYPE_CHECKING:
    from jaxbnn.posterior.posterior import Posterior


def to_arviz(posterior: "Posterior", rows: int) -> Any:
    """An `xarray.DataTree`, or before ArviZ 1.0 an `InferenceData`."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install 'jaxbnn[arviz]'") from error

    codes, y, _, weights = posterior.training_rows()
    count = min(checks.whole_number("rows", rows, 1), len(y))
    # From low targets to high ones, so that the rows differ.
    shown = np.sort(np.argsort(y)[((np.arange(count) + 0.5) * len(y) / count).astype(int)])
    predictive = posterior.at_codes(codes)
    f, noise = predictive.means(), predictive.noise_level
    variables, dims = (
        {"f": f[:, :, shown]},
        {"f": ["row", "class"][: f.ndim - 2], "y": ["observation"]},
    )
    if np.ptp(noise, axis=-1).any():
        variables["noise"], dims["noise"] = noise[..., shown], ["row"]
    elif np.ptp(noise):  # A known noise has no R-hat and no density to plot.
        variables["noise"] = noise[..., 0].copy()
    rng = np.random.default_rng(posterior.settings["seed"])
    groups = {
        "posterior": variables,
        "log_likelihood": {"y": predictive.log_densities(y) * (1 if weights is None else weights)},
        "posterior_predictive": {"y": predictive.sample(rng)},
        "observed_data": {"y": y.copy()},
    }
    coords = {"row": shown, "observation": np.arange(len(y))}
    labels = {"coords": coords | ({"class": posterior.classes} if f.ndim > 3 else {}), "dims": dims}
    is_old = arviz.__version__.startswith("0.")
    data = arviz.from_dict(**groups, **labels) if is_old else arviz.from_dict(groups, **labels)
    data["posterior"].attrs.update(
        inference_library="jaxbnn", inference_library_version=__version__
    )
    return data
