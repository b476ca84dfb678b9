"""A fit's model, fitted again to some of its rows."""

import warnings
from typing import Any

from numpy.typing import NDArray

from jaxbnn.fitting.fit import fit_rows
from jaxbnn.models.registry import PRIORS, SAMPLERS
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.tables.messages import DataWarning


def can_refit(posterior: Posterior) -> bool:
    """A posterior's settings name its prior and sampler, which may be the user's own code."""
    settings = posterior.settings
    return settings["prior"]["name"] in PRIORS and settings["sampler"]["name"] in SAMPLERS


def refit(posterior: Posterior, is_kept: NDArray) -> Posterior:
    settings, rows = posterior.settings, posterior.training_rows()

    def restored(part: str, kinds: dict[str, Any]) -> Any:
        return kinds[settings[part]["name"]].from_description(settings[part])

    options = {
        name: settings[name] for name in ("noise", "standardize", "chains", "draws", "warmup")
    }
    is_batched = settings["batch_size"] < settings["rows"]
    options |= {
        "prior": restored("prior", PRIORS),
        "sampler": restored("sampler", SAMPLERS),
        "likelihood": posterior.likelihood,
        "network": settings["network"] and posterior.network,
        "paper_sizes": None,
        "batch_size": settings["batch_size"] if is_batched else None,
        # The sampler's few gradients rely on a batch of all rows, which is the default there.
        "for_accelerator": not is_batched,
    }
    given = posterior.encoding, rows.take(is_kept), options, settings["seed"]
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # The fit gave them.
        return fit_rows(*given, repeats="weight" not in settings)
