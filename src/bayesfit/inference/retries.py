"""What NUTS tries next when an attempt falls short. Settings that the user gave are kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from bayesfit.compiler.plan import Parameterisation, Tuning
from bayesfit.inference.diagnostics import DEEP_SHARE, Diagnostics
from bayesfit.inference.prepare import Prepared
from bayesfit.inference.rounds import COSTLY, Rounds
from bayesfit.spec.schema import SamplerSpec
from bayesfit.stancode.writer import Geometry

# Targets for the acceptance rate. Across small steps in the density a high one is out of reach, and the step size
# would collapse.
STEPPED_DELTA, USUAL_DELTA, HEAVY_TAILED_DELTA, CAREFUL_DELTAS = 0.6, 0.8, 0.9, (0.95, 0.99)
LAST_DELTA = 0.999  # for chains that seemed sound until they went on into a narrower part of the posterior
USUAL_DEPTH, GREATEST_DEPTH = 10, 12
FAR_OFF = 0.1  # effective draws per draw, below which the metric must be wrong
# A fit that takes minutes is not repeated with shorter steps for this share of divergent draws, or less.
VERY_COSTLY, RARE = 20 * COSTLY, 0.001
NEXT_PARAMETERISATION: dict[Parameterisation, Parameterisation] = {
    "partially non-centred": "non-centred",
    "non-centred": "centred",
}


@dataclass(frozen=True)
class NutsSettings:
    tuning: Tuning
    adapt_delta: float
    max_treedepth: int
    learns_metric: bool  # from a long warm-up, where otherwise the curvature at the mode serves


def usual_delta(prepared: Prepared) -> float:
    if Geometry.SMALL_STEPS in prepared.compiled.geometry:
        return STEPPED_DELTA
    return HEAVY_TAILED_DELTA if Geometry.HEAVY_TAILS in prepared.compiled.geometry else USUAL_DELTA


@dataclass(frozen=True)
class Attempt:
    """Each remedy gives the next settings, or None if it does not apply."""

    settings: NutsSettings
    rounds: Rounds

    @property
    def prepared(self) -> Prepared:
        return self.rounds.prepared

    @property
    def found(self) -> Diagnostics:
        return self.rounds.result.diagnostics

    @property
    def given(self) -> SamplerSpec:
        return self.rounds.given

    @property
    def is_far_off(self) -> bool:
        return self.found.least_ess < FAR_OFF * self.found.draws

    @property
    def is_slow(self) -> bool:
        """Whether its chains mix badly, and not merely for being in an early round."""
        return not self.found.mixes and (self.rounds.is_full or self.is_far_off)

    @property
    def diverges(self) -> bool:
        """Whether it has divergences that are worth another attempt."""
        is_long = self.rounds.cost(self.rounds.nuts.draws * max(1, self.rounds.shortfall)) > VERY_COSTLY
        return self.found.divergences > (RARE * self.found.draws if is_long else 0)

    @property
    def trusted_the_mode(self) -> bool:
        """Whether its metric was the curvature at the mode."""
        return not self.settings.learns_metric and self.prepared.is_at_mode and len(self.prepared.modes) == 1

    def deeper(self) -> NutsSettings | None:
        if self.given.max_treedepth is not None or self.settings.max_treedepth >= GREATEST_DEPTH:
            return None
        depth = USUAL_DEPTH if self.trusted_the_mode else GREATEST_DEPTH
        return replace(self.settings, learns_metric=True, max_treedepth=depth)

    def more_careful(self, deltas: tuple[float, ...] = CAREFUL_DELTAS) -> NutsSettings | None:
        settings = self.settings
        delta = next((delta for delta in deltas if delta > settings.adapt_delta), None)
        if not delta or self.given.adapt_delta is not None or Geometry.SMALL_STEPS in self.prepared.compiled.geometry:
            return None
        return replace(settings, adapt_delta=delta, learns_metric=settings.learns_metric or self.is_slow)

    def less_bold(self) -> NutsSettings | None:
        usual = usual_delta(self.prepared)
        is_bold = self.given.adapt_delta is None and self.settings.adapt_delta < usual
        return replace(self.settings, adapt_delta=usual) if is_bold else None

    def learned_metric(self) -> NutsSettings | None:
        return replace(self.settings, learns_metric=True) if self.trusted_the_mode else None

    def reparameterised(self) -> NutsSettings | None:
        tuning, compiled = self.settings.tuning, self.prepared.compiled
        has_choice = tuning.enabled and compiled.latent and Geometry.HIERARCHY in compiled.geometry
        if not (has_choice and (latents := NEXT_PARAMETERISATION.get(tuning.latents))):
            return None
        return replace(self.settings, tuning=replace(tuning, latents=latents))


@dataclass(frozen=True)
class Symptom:
    shows: Callable[[Attempt], object]
    words: str  # a format over the diagnostics

    def where(self, condition: Callable[[Attempt], object]) -> Symptom:
        return replace(self, shows=lambda attempt: self.shows(attempt) and condition(attempt))


CUT_SHORT = Symptom(lambda a: a.found.at_max_treedepth > DEEP_SHARE * a.found.draws, "steps were cut short")
DIVERGES = Symptom(lambda a: a.diverges, "{0.divergences} divergences")
MISSES_TAILS = Symptom(lambda a: not a.found.reaches_tails, "E-BFMI {0.e_bfmi:.2f}")
# No setting brings together chains that lie in separate modes.
MIXES_SLOWLY = Symptom(
    lambda a: a.is_slow and (a.found.trustworthy or len(a.prepared.modes) == 1),
    "R-hat {0.r_hat:.3f} and ESS {0.least_ess:.0f}",
)

# The first row whose symptom shows and whose remedy applies decides.
POLICY: list[tuple[Symptom, Callable[[Attempt], NutsSettings | None]]] = [
    (CUT_SHORT, Attempt.deeper),
    (
        DIVERGES.where(lambda a: not a.found.trustworthy and a.settings.adapt_delta > USUAL_DELTA),
        Attempt.reparameterised,
    ),
    (DIVERGES, Attempt.more_careful),
    (DIVERGES, Attempt.reparameterised),
    (
        DIVERGES.where(lambda a: a.rounds.has_gone_on and not a.found.trustworthy),
        lambda a: a.more_careful((LAST_DELTA,)),
    ),
    (MISSES_TAILS, Attempt.reparameterised),
    (MIXES_SLOWLY, Attempt.less_bold),
    (MIXES_SLOWLY.where(lambda a: a.is_far_off), Attempt.learned_metric),
    (MIXES_SLOWLY.where(lambda a: a.rounds.is_full and not a.found.trustworthy), Attempt.reparameterised),
]


def retry(attempt: Attempt) -> tuple[NutsSettings, str] | None:
    """The settings to try next, and why; or None if no other settings would help."""
    if Geometry.STEPS in attempt.prepared.compiled.geometry:
        return None
    for symptom, remedy in POLICY:
        if symptom.shows(attempt) and (settings := remedy(attempt)):
            return settings, symptom.words.format(attempt.found)
    return None
