"""Results as a reader would name them."""

from __future__ import annotations

from collections import Counter

from bayesfit.model.model import Model
from bayesfit.parameters.scalar import Scalar

# By the word that a parameter's name begins with. The braces take the rest of the name.
WORDS = {
    "sigma": "Residual SD {}",
    "nu": "Degrees of freedom {}",
    "shape": "Shape {}",
    "phi": "Precision {}",
    "kappa": "Concentration {}",
    "alpha": "Skewness {}",
    "zi": "Probability of an extra zero {}",
    "hu": "Probability of zero {}",
    "zoi": "Probability of zero or one {}",
    "coi": "Probability of one, given zero or one {}",
    "ndt": "Shift {}",
    "disc": "Discrimination {}",
    "sds": "Wiggliness of the smooth of {}",
    "sdgp": "SD of the Gaussian process of {}",
    "lscale": "Length scale of {}",
    "simo": "Share of the monotonic effect of {}",
    "meanme": "Mean of the true {}",
    "sdme": "SD of the true {}",
    "corme": "Correlation of the true {}",
    "rescor": "Residual correlation of {}",
    "ar": "Autoregression at lag {}",
    "ma": "Moving average at lag {}",
    "theta": "Share of class {}",
    "cp": "Change point {}",
    "hs_global": "Global scale of the horseshoe {}",
    "hs_slab": "Slab of the horseshoe {}",
    "hs_local": "Local scale of {}",
    "R2D2_R2": "R² of the shrinkage prior {}",
    "R2D2_phi": "Share of the explained variance, for {}",
}


def _by_first_word(name: str) -> str:
    key = next((key for key in WORDS if name == key or name.startswith((f"{key}_", f"{key}["))), None)
    if key is None:
        return name
    rest = name.removeprefix(key).strip("_").replace("__", " and ")
    return WORDS[key].format(rest[1:-1] if rest.startswith("[") else rest).strip()


def _scalars(model: Model) -> list[Scalar]:
    """Every scalar parameter, with the slopes that a shrinkage prior has taken in."""
    table = model.parameters
    return [*table.scalars.values(), *(scalar for slopes in table.slopes.values() for scalar in slopes.scalars)]


def term_words(model: Model) -> dict[str, str]:
    """A parameter that the user named keeps its name."""
    own = {name.partition("[")[0] for name in model.named}
    words = {name: _by_first_word(name) for name in model.parameters.names if name.partition("[")[0] not in own}
    for likelihood in model.likelihoods:
        levels, lead = likelihood.response.levels, f"{likelihood.name}: " if len(model.likelihoods) > 1 else ""
        for k, key in enumerate(likelihood.family.thresholds):
            if threshold := likelihood.inputs.get(key):
                words[threshold.about] = f"{lead}Threshold {levels[k]} | {levels[k + 1]}"
    words |= {scalar.name: scalar.words for scalar in _scalars(model) if scalar.words}
    for node in model.nodes:
        words |= node.result_words()
    # Two segments may each have an `x`.
    uses = Counter(words.values())
    return {name: text for name, text in words.items() if uses[text] == 1}


def reference_levels(model: Model) -> dict[str, str]:
    """For each coefficient of a factor's main effect, the level that it is compared with, in words."""
    return {scalar.name: scalar.reference for scalar in _scalars(model) if scalar.reference}
