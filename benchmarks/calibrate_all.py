"""Calibrates every family, term, kind of model and optimisation, and writes the table in docs/calibration.md.

Results are kept in runs/calibration, so a run that is stopped goes on where it left off. Checks that are named
are run again. The table is written once every check has a result from 200 simulations or more.
"""

import argparse
import hashlib
import json
import re
import sys
import time
import zlib
from pathlib import Path

from calibration_checks import CHECKS, SECTIONS, data

import bayesfit
from bayesfit.parallel.refit import seed_for
from bayesfit.parallel.verdict import MOST_TROUBLED

ROOT = Path(__file__).resolve().parents[1]
PAGE, MARKS = ROOT / "docs" / "calibration.md", re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end -->)", re.DOTALL)
LEVEL, ENOUGH = 0.05, 200


def fingerprint(check, options):
    asked = [check.spec, check.fit, check.optimisation, options.simulations, options.seed, bayesfit.__version__]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()


def run(check, options):
    started, seed = time.perf_counter(), seed_for(options.seed, zlib.crc32(check.name.encode()))
    where = {"jobs": options.jobs, "scheduler": options.scheduler}
    found = bayesfit.calibrate(
        check.spec, options.simulations, data=data(check.rows), fit=check.fit, seed=seed, **where
    )
    table, ranked = found.summary(), found.found.ranked.values()
    return {
        "fingerprint": fingerprint(check, options),
        "simulations": options.simulations,
        "ranked": len(ranked),
        "untrusted": sum(bool(each.problems) for each in ranked),
        "failed": len(found.found.failed),
        "with_optimisation": sum(
            any(optimisation.startswith(check.optimisation) for optimisation in each.optimisations) for each in ranked
        ),
        "quantities": len(table),
        "cover_50": table["cover_50"].mean(),
        "cover_95": table["cover_95"].mean(),
        "p": float(found.verdict.p_value),
        "worst": table["quantity"][table["p_value"].idxmin()],
        "notes": found.verdict.notes,
        "seconds": time.perf_counter() - started,
    }


def verdict(check, result):
    """At a level that leaves a right tool a 5% chance of any failure."""
    if result["p"] < LEVEL / len(CHECKS):
        return f"FAILS: {result['worst']}"
    if result["untrusted"] + result["simulations"] - result["ranked"] > MOST_TROUBLED * result["simulations"]:
        return "FAILS: too few sound fits"
    if check.optimisation and result["with_optimisation"] < result["ranked"] / 2:
        return "FAILS: optimisation not used"
    return "ok"


def model_text(check):
    lines = check.fit.get("formula") or check.spec.get("formula") or check.spec["segments"]
    return "; ".join(f"`{line}`" for line in ([lines] if isinstance(lines, str) else lines)).replace("|", r"\|")


def page(results):
    failures = [name for name, check in CHECKS.items() if verdict(check, results[name]) != "ok"]
    small, total = sum(each["p"] < LEVEL for each in results.values()), sum(each["ranked"] for each in results.values())
    lines = [
        f"**{len(failures) or 'None'} of the {len(CHECKS)} checks failed**"
        + (f" ({', '.join(failures)})" if failures else "")
        + f", in {total:,} fits of bayesfit {bayesfit.__version__}.",
        f"A check fails if its p is below {LEVEL} / {len(CHECKS)} = {LEVEL / len(CHECKS):.5f}.",
        f"{small} have a p below {LEVEL}, where chance alone gives up to {LEVEL * len(CHECKS):.1f} on average.",
    ]
    for title, checks in SECTIONS.items():
        lines += ["", f"### {title}", ""]
        lines.append("| check | model | optimisation | fits | untrusted | quantities | 50% | 95% | p | verdict |")
        lines.append("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
        for check in checks:
            found = results[check.name]
            cells = [check.name, model_text(check), check.optimisation, found["ranked"], found["untrusted"]]
            cells += [found["quantities"], f"{found['cover_50']:.2f}", f"{found['cover_95']:.2f}", f"{found['p']:.2g}"]
            lines.append("| " + " | ".join(map(str, [*cells, verdict(check, found)])) + " |")
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="checks to run again; by default, all that are left")
    parser.add_argument("--simulations", "-n", type=int, default=ENOUGH)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--scheduler")
    parser.add_argument("--output", "-o", type=Path, default=ROOT / "runs" / "calibration")
    parser.add_argument("--force", action="store_true", help="run every check again")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"no check named {', '.join(unknown)}. There are: {', '.join(CHECKS)}")
    options.output.mkdir(parents=True, exist_ok=True)
    results, failures = {}, 0
    for name, check in CHECKS.items():
        path = options.output / f"{name}.json"
        kept = json.loads(path.read_text()) if path.exists() else {}
        if kept.get("fingerprint") == fingerprint(check, options) and not (options.force or name in options.names):
            results[name] = kept
        if options.names and name not in options.names:
            continue
        try:
            found = results[name] = results.get(name) or run(check, options)
        except bayesfit.BayesfitError as error:
            print(f"{name:28} could not run: {error}", flush=True)
            failures += 1
            continue
        path.with_suffix(".part").write_text(json.dumps(found, indent=1))
        path.with_suffix(".part").replace(path)
        failures += verdict(check, found) != "ok"
        print(f"{name:28} {found['seconds']:5.1f} s  p {found['p']:<8.2g} {verdict(check, found)}", flush=True)
        for note in found["notes"]:
            print(f"    {note[:200]}")
    if len(results) == len(CHECKS) and options.simulations >= ENOUGH:
        PAGE.write_text(MARKS.sub(lambda _: page(results), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
        print(f"Wrote {PAGE}.")
    return 3 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
