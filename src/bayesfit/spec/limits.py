"""Limits on a sampler's size. They hold for a new fit, not for a stored run, whose sampling is done."""

from __future__ import annotations

from bayesfit.errors import InputError
from bayesfit.spec.document import Document

# Each is a hundred times or more what a difficult model needs.
MOST = {"chains": 1000, "cores": 4096, "warmup": 10**6, "thin": 10**4}
# Hours of work, even on the smallest model.
MOST_STEPS = 10**9


def check_sampler_size(document: Document) -> None:
    sampler = document.spec.sampler
    for key, most in MOST.items():
        if (given := getattr(sampler, key) or 0) > most:
            remedy = "Leave it out, and bayesfit chooses it. For more draws, raise sampler.draws."
            cause = f"sampler.{key} must be at most {most:,}, not {given:,}"
            raise InputError(cause, document.at("sampler", key), remedy)
    steps = (sampler.chains or 4) * ((sampler.warmup or 0) + (sampler.draws or 1000) * (sampler.thin or 1))
    if steps > MOST_STEPS:
        cause = f"the sampler would take {steps:,} steps, and the limit is {MOST_STEPS:,}"
        raise InputError(cause, document.key_at("sampler"), "Lower chains, warmup, draws or thin.")
