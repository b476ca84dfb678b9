"""The models, with their priors, samplers and draws by name."""

from jaxbnn.core.model import Model, Settings
from jaxbnn.models.atoms.model import AtomModel
from jaxbnn.models.hybrid.model import HybridModel
from jaxbnn.models.weights.model import WeightModel

MODELS: tuple[Model, ...] = WeightModel(), AtomModel(), HybridModel()

PRIORS = {kind.name: kind for model in MODELS for kind in model.priors}
SAMPLERS = {kind.name: kind for model in MODELS for kind in model.samplers}
DRAWS = {model.draws.kind: model.draws for model in MODELS}


def model_of(settings: Settings) -> Model:
    families = ((model, own.prior_family) for model in MODELS for own in model.samplers)
    return next(model for model, family in families if isinstance(settings.prior, family))
