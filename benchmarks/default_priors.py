"""Fits simulated data under the default priors and under very wide ones, and prints the worst differences.

Where the data bound every parameter, no posterior mean may differ by over 0.25 sd, and no sd by over 15%. Where a
fit says that a default prior decides a result, the very wide priors must bear that out.
"""

import argparse
import fnmatch
import math
import sys
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial

from default_prior_cases import CASES

import bayesfit
from bayesfit.engines.interface import Reporter

MOST_SHIFT, MOST_STRETCH = 0.25, 0.15
WIDE = 100  # times the size of the default fit's estimate, or of the first default if that is larger
RUNAWAY = 2  # a parameter is unbounded if its sd grows this much
ROUGH = {"draws": 200, "warmup": 150, "adapt_delta": 0.8, "max_treedepth": 7}
SAMPLER = {"cores": 1, "max_treedepth": 8}  # so that a hopeless case ends soon
MORE_DRAWS = 25
SHOWN = 10
FLAT = {"lognormal": "lognormal(0, 30)", "inv_gamma": "inv_gamma(0.001, 0.00001)", "gamma": "exponential(0.01 / {})"}


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: str
    shift: float = 0.0
    stretch: float = 0.0
    detail: str = ""
    seconds: float = 0.0  # of the processor, for all its fits


def wide_priors(start, result, times):
    """In place of each default that is not flat already. `start` is the model before any fit."""
    centred = result.run.model.parameters.centred(result.run.values)
    priors = {}
    for parameter in start.parameters.parameters:
        if parameter.key is None and parameter.prior.kind in ("normal", "student_t"):
            centre, scale = (argument.value for argument in parameter.prior.call.arguments[-2:])
            size = max(scale, abs(centred[parameter.names[0]] - centre).mean())
            priors[parameter.own_key] = f"normal({centre}, {times * WIDE * 10.0 ** math.ceil(math.log10(size))})"
        elif parameter.key is None and parameter.prior.kind in FLAT:
            priors[parameter.own_key] = FLAT[parameter.prior.kind].format(times)
    return priors


def compare(case, seed, draws):
    spec, data = case.spec_and_data(seed)

    def fit(seed, priors, **sampler):
        keys = {"priors": spec.get("priors", {}) | priors, "sampler": {"draws": draws, **SAMPLER, **sampler}}
        result = bayesfit.fit(spec | keys, data=data, seed=seed, plots=False, reporter=Reporter())
        return result, result.summary().set_index("parameter")

    result, found = fit(seed, {})
    if not result.diagnostics.trustworthy:
        return Outcome(case.name, "not sampled", detail=result.diagnostics.problems[0])
    is_decided = any(text.startswith("A default prior decides") for text in result.diagnostics.warnings)
    is_widened = any("were widened" in text for text in result.run.record["notes"])
    wide = partial(wide_priors, bayesfit.check(spec, data=data).model, result)
    init = result.draws()[found.index].median().to_dict()
    # An unbounded posterior is slow to sample well, and a rough fit mostly shows that it runs away.
    if is_decided and (fit(seed, wide(1), init=init, **ROUGH)[1]["sd"] > RUNAWAY * found["sd"]).any():
        return Outcome(case.name, "unbounded")
    reference, wanted = fit(seed + 1, wide(1), init=init)
    if not reference.diagnostics.trustworthy:
        return Outcome(case.name, "no reference", detail=reference.diagnostics.problems[0])
    shifts, stretches = abs(found["mean"] - wanted["mean"]) / wanted["sd"], abs(found["sd"] / wanted["sd"] - 1)
    verdict = "widened" if is_widened else "as first set"
    if shifts.max() > MOST_SHIFT or stretches.max() > MOST_STRETCH:
        if is_decided and (fit(seed + 1, wide(10), init=init)[1]["sd"] > RUNAWAY * wanted["sd"]).any():
            return Outcome(case.name, "unbounded")
        verdict = "FAILS"
    detail = f"{shifts.idxmax()}; {stretches.idxmax()}" + ("; said to be decided by a prior" if is_decided else "")
    return Outcome(case.name, verdict, shifts.max(), stretches.max(), detail)


def show(outcome):
    figures = f"{outcome.shift:5.2f} sd {outcome.stretch:4.0%}" if outcome.shift else " " * 13
    print(
        f"{outcome.name:52} {outcome.verdict:13} {figures} {outcome.seconds:5.1f} s  {outcome.detail[:90]}", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="cases to run, as in 'poisson/*'; by default all"
    )
    parser.add_argument("--list", action="store_true", help="name the cases, and fit nothing")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=1000, help="for each of four chains")
    options = parser.parse_args()
    names = [name for name in CASES if any(fnmatch.fnmatch(name, each) for each in options.patterns or "*")]
    if options.list or not names:
        print("\n".join(names or CASES))
        return 0 if names else 2
    warnings.simplefilter("ignore")
    outcomes = []
    for name in names:
        started = time.process_time()
        try:
            outcome = compare(CASES[name], options.seed, options.draws)
            if outcome.verdict == "FAILS":  # the sd of a long tail has a large Monte Carlo error
                outcome = compare(CASES[name], options.seed, MORE_DRAWS * options.draws)
            outcomes.append(outcome)
        except bayesfit.BayesfitError as error:
            outcomes.append(Outcome(name, "error", detail=" ".join(str(error).split())))
        outcomes[-1] = replace(outcomes[-1], seconds=time.process_time() - started)
        show(outcomes[-1])
    for title, key in (("shifts of a mean", lambda o: -o.shift), ("changes of an sd", lambda o: -o.stretch)):
        print(f"\nThe worst {title}:")
        for outcome in sorted(outcomes, key=key)[:SHOWN]:
            show(outcome)
    verdicts = [outcome.verdict for outcome in outcomes]
    print(f"\n{len(outcomes)} cases: " + ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts))))
    return 3 if {"FAILS", "error"} & set(verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
