"""Whether a model is a latent Gaussian one, and how large its parts are."""

from functools import cached_property

from bayesfit.model.model import Model
from bayesfit.terms.latent import LatentTerm
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Value
from bayesfit.terms.predictor import Predictor


class Structure:
    def __init__(self, model: Model) -> None:
        self.model = model
        nodes = (node for each in model.likelihoods for node in each.inputs.values())
        self.inputs = list(dict.fromkeys(node for node in nodes if not node.is_data))
        self.latents = sorted(
            {node.latent for node in model.nodes if isinstance(node, LatentTerm)}, key=lambda latent: latent.order
        )

    @cached_property
    def is_latent_gaussian(self) -> bool:
        """Whether it has one mode, independent rows, linear predictors, and priors that name no parameter."""
        model, table = self.model, self.model.parameters
        terms = [term for node in self.inputs for term in node.inputs() if not term.is_data]
        plain = [node.scalar for node in self.inputs if isinstance(node, Value)]
        slopes = [scalar for term in terms if isinstance(term, Linear) for scalar in term.scalars]
        hyperparameters = [each for latent in self.latents for each in latent.hyperparameters]
        return (
            model.is_regular
            and all(each.is_independent for each in model.likelihoods)
            and all(isinstance(node, Predictor | Value) for node in self.inputs)
            and all(isinstance(term, Linear | LatentTerm) for term in terms)
            and sorted(map(id, plain + slopes + hyperparameters)) == sorted(map(id, table.parameters))
            and not any(scalar.is_fixed or scalar.referents or scalar.circle for scalar in table.scalars.values())
            and all(scalar.is_free for scalar in slopes)
            and not table.conditions
        )

    @property
    def is_gaussian(self) -> bool:
        """Whether its one response is normal about a predictor with one sd, so that its log density is a parabola."""
        first, *others = self.model.likelihoods
        is_plain = first.link.name == "identity" and first.response.additions.calls.keys() <= {"weights"}
        has_one_sd = isinstance(first.inputs.get("sigma"), Value) and isinstance(first.inputs.get("mu"), Predictor)
        return first.is_normal and is_plain and has_one_sd and not others

    @property
    def latent_count(self) -> int:
        return sum(latent.size * latent.width for latent in self.latents)

    @property
    def hyperparameter_count(self) -> int:
        return sum(len(each.names) for latent in self.latents for each in latent.hyperparameters)

    @property
    def dense_count(self) -> int:
        """Counts the coefficients, the plain parameters and the weights of basis functions."""
        weights = sum(latent.width for latent in self.latents if latent.size == 1)
        return len(self.model.parameters.names) - self.hyperparameter_count + weights
