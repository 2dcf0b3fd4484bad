"""Times what follows a fit, as whole processes, against three targets. Run it on an idle machine.

1. On 5,000 rows, no command takes longer than the fit, or one second.
2. `contrast` over 500 levels takes under 5 s.
3. Post-stratifying 50,000 cells stays under 1 GB.

Prints CSV, and exits with 1 if a target is missed.
"""

import argparse
import csv
import json
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Measured, bayesfit
from scipy.special import expit

ROWS, LEVELS, CELLS = 5000, 500, 50_000
LEAST_SECONDS, LEVELS_SECONDS, CELLS_MEGABYTES = 1.0, 5.0, 1024
MODELS = {
    "linear": {"formula": "y ~ x + z + arm"},
    "logarithm": {"formula": "log(amount) ~ x + z + arm"},
    "logistic": {"formula": "yes ~ x + z + arm", "family": "bernoulli"},
    "multilevel": {"formula": "y ~ x + arm + (1 + x | site)"},
    "ratings": {"formula": "rating ~ x + arm", "family": "cumulative"},
    "mediation": {"formula": ["z ~ x", "y ~ z + x + arm"]},
}
COMMANDS = (
    "summarize RUN",
    "summarize RUN --table publication",
    "draws RUN",
    'hypothesis RUN "SLOPE > 0" "SLOPE == 0"',
    "predict RUN",
    "predict RUN --type mean",
    "predict RUN --grid x",
    "predict RUN --average --by arm",
    "contrast RUN --vary arm",
    "contrast RUN --vary x",
    "contrast RUN --vary x=0,1 --vary arm",
    "compare RUN",
    "plot fit RUN -o FOLDER/figure.png",
    "report RUN -o FOLDER/report.html",
)
MANY_LEVELS = {
    "factor": {"formula": "y ~ x + id"},
    "groups": {"formula": "y ~ x + (1 | id)"},
    "group slopes": {"formula": "y ~ x + (1 + x | id)"},
    "logistic groups": {"formula": "yes ~ x + (1 | id)", "family": "bernoulli"},
}
SURVEY = {"formula": "yes ~ x + arm + (1 | site) + (1 | id)", "family": "bernoulli"}


def simulated(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    x, arm, site, person = rng.normal(size=rows), *(rng.permutation(rows) % count for count in (3, 50, LEVELS))
    z = rng.normal(0.5 * x)
    mean = 0.5 * x + 0.3 * z + 0.4 * arm + rng.normal(0, 0.5, 50)[site] + rng.normal(0, 0.5, LEVELS)[person]
    y = rng.normal(mean + x * rng.normal(0, 0.2, LEVELS)[person] + x * rng.normal(0, 0.2, 50)[site])
    labels = {
        name: np.char.add(name[0], codes.astype(str)) for name, codes in (("arm", arm), ("site", site), ("id", person))
    }
    responses = {"y": y, "amount": np.exp(y / 3), "yes": rng.binomial(1, expit(mean))}
    responses["rating"] = np.digitize(mean + rng.logistic(size=rows), [-1, 0, 1, 2]) + 1
    return pd.DataFrame({"x": x, "z": z, **labels, **responses, "people": rng.integers(1, 1000, rows)})


def fitted(folder: Path, name: str, spec: dict[str, object]) -> tuple[Path, Measured]:
    """As a user would, with the default figures."""
    (file := folder / f"{name}.yaml").write_text(json.dumps({"data": "rows.csv", **spec}), encoding="utf-8")
    found = bayesfit("fit", file, "-o", folder / name, "--seed", 1)
    if found.code not in (0, 3):
        sys.exit(found.message)
    return folder / name, found


# The model, the command, what it took, its limit in words, and whether it kept to that.
Line = tuple[str, str, Measured, str, bool]


def commands(folder: Path) -> Iterator[Line]:
    for name, spec in MODELS.items():
        run, fit = fitted(folder, name, spec)
        limit, slope = max(fit.seconds, LEAST_SECONDS), "b_y_x" if name == "mediation" else "b_x"
        yield name, "fit", fit, "", True
        for command in COMMANDS:
            words = shlex.split(command.replace("SLOPE", slope))
            found = bayesfit(*(run if word == "RUN" else word.replace("FOLDER", str(folder)) for word in words))
            yield name, command, found, f"{limit:.2f} s", found.seconds <= limit
            for written in (*folder.glob("*.png"), *folder.glob("*.html")):
                written.unlink()


def levels(folder: Path) -> Iterator[Line]:
    for name, spec in MANY_LEVELS.items():
        found = bayesfit("contrast", fitted(folder, name, spec)[0], "--vary", "id")
        yield name, "contrast RUN --vary id", found, f"{LEVELS_SECONDS} s", found.seconds < LEVELS_SECONDS


def cells(folder: Path) -> Iterator[Line]:
    simulated(CELLS, np.random.default_rng(2)).to_csv(folder / "cells.csv", index=False)
    options = ("--average", "--weights", "people", "--by", "site")
    found = bayesfit("predict", fitted(folder, "survey", SURVEY)[0], folder / "cells.csv", *options)
    yield "survey", f"predict RUN CELLS {' '.join(options)}", found, "1 GB", found.megabytes < CELLS_MEGABYTES


def main() -> int:
    parts = {part.__name__: part for part in (commands, levels, cells)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=list(parts), help="one of the three targets")
    only, writer, missed = parser.parse_args().only, csv.writer(sys.stdout), 0
    writer.writerow(["model", "command", "seconds", "megabytes", "limit", "verdict"])
    with tempfile.TemporaryDirectory() as name:
        simulated(ROWS, np.random.default_rng(1)).to_csv(Path(name, "rows.csv"), index=False)
        for part in [parts[only]] if only else parts.values():
            for model, command, found, limit, is_met in part(Path(name)):
                verdict = f"failed: {found.message}" if limit and found.code else "met" if is_met else "missed"
                missed += verdict != "met"
                writer.writerow([model, command, f"{found.seconds:.2f}", f"{found.megabytes:.0f}", limit, verdict])
                sys.stdout.flush()
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
