"""Measures the stated targets: quick commands beside a fit, large data and a batch. Prints Markdown tables."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import Measured, bayesfit, convergence, measure

HEIGHTS = Path(__file__).parents[1] / "specs/heights.yaml"
READ = "import pyarrow.csv, sys; pyarrow.csv.read_csv(sys.argv[1])"
rng = np.random.default_rng(1)


def quick(folder: Path) -> None:
    fit = ("fit", HEIGHTS, "--force", "--seed", 1, "-o", folder / "run")
    commands = {
        "`fit --no-plots`": (*fit, "--no-plots"),
        "`fit`, with its figures": fit,
        "`fit --no-plots --engine cmdstan`, compiled": (*fit, "--no-plots", "--engine", "cmdstan"),
        **{f"`{name}`": (name, folder / "run") for name in ("summarize", "predict", "compare")},
        "`--help`": ("--help",),
    }
    rounds = [{label: bayesfit(*arguments) for label, arguments in commands.items()} for _ in range(7)]
    seconds = {label: statistics.median(each[label].seconds for each in rounds) for label in commands}
    print("| command | seconds | times the first |\n| --- | ---: | ---: |")
    for label in (label for label in commands if not rounds[-1][label].code):
        print(f"| {label} | {seconds[label]:.2f} | {seconds[label] / next(iter(seconds.values())):.1f} |")


def case(folder: Path, columns: dict[str, np.ndarray], model: str) -> Path:
    pyarrow.csv.write_csv(pa.table({name: values.round(5) for name, values in columns.items()}), folder / "data.csv")
    (folder / "spec.yaml").write_text(f"data: data.csv\n{model}\n")
    return folder / "spec.yaml"


def regression(folder: Path, rows: int, width: int, family: str) -> Path:
    x = rng.standard_normal((width, rows))
    eta = np.linspace(-0.5, 0.5, width) @ x
    y = rng.normal(eta) if family == "gaussian" else (rng.logistic(size=rows) < eta).astype(int)
    names = [f"x{i}" for i in range(width)]
    return case(folder, dict(zip(names, x, strict=True), y=y), f"family: {family}\nformula: y ~ {' + '.join(names)}")


def multilevel(folder: Path, rows: int, groups: int) -> Path:
    g, x = rng.integers(0, groups, rows), rng.standard_normal(rows)
    y = rng.normal(rng.normal(1, 1, groups)[g] + rng.normal(0.5, 0.4, groups)[g] * x)
    return case(folder, {"y": y, "x": x, "g": g}, "formula: y ~ x + (1 + x | g)")


def jump(folder: Path, rows: int) -> Path:
    x = rng.uniform(0, 100, rows)
    return case(folder, {"y": rng.normal(x > 40), "x": x}, "segments: [y ~ 1, ~ 1]\nalong: x")


def large(folder: Path) -> None:
    run = folder / "run"

    def row(label: str, found: Measured, is_fit: bool = False) -> None:
        figures = "{:,.0f} | {:.3f}".format(*convergence(run)) if is_fit else " | "
        failure = f" (exit {found.code})" if found.code else ""
        print(f"| {label}{failure} | {found.seconds:.1f} | {found.megabytes:,.0f} | {figures} |", flush=True)

    def fit(label: str, spec: Path, *options: str) -> None:
        row(label, bayesfit("fit", spec, "-o", run, "--no-plots", "--seed", 1, *options), is_fit=True)

    print("| job | seconds | peak MB | least bulk ESS | largest R-hat |\n| --- | ---: | ---: | ---: | ---: |")
    for rows in (500_000, 5_000_000):
        fit(f"Gaussian, {rows:,} rows, 20 predictors", regression(folder, rows, 20, "gaussian"))
    row("reading that file with pyarrow, and nothing else", measure(sys.executable, "-c", READ, folder / "data.csv"))
    for rows, groups in ((1_000_000, 30_000), (100_000, 3_000)):
        fit(f"`(1 + x \\| g)`, {rows:,} rows in {groups:,} groups", multilevel(folder, rows, groups))
    for command in ("predict", "compare"):
        row(f"`{command}` on that run", bayesfit(command, run))
    spec = regression(folder, 100_000, 10, "bernoulli")
    for method in ("auto", "nuts", "importance"):
        fit(f"logistic, 100,000 rows, 10 predictors, `{method}`", spec, "--set", f"sampler.method={method}")
    for rows in (10_000, 100_000):
        fit(f"one jump in {rows:,} rows", jump(folder, rows))


def batch(folder: Path, fits: int = 1000, rows: int = 50) -> None:
    x = rng.standard_normal(fits * rows)
    spec = case(folder, {"x": x, "y": rng.normal(x), "set": np.arange(fits * rows) // rows}, "formula: y ~ x")
    options = "--no-plots", "--seed", 1, "--force"
    one = ("fit", spec, "-o", folder / "run", "--set", "data.filter=set == 0", *options)
    alone = statistics.median(bayesfit(*one).seconds for _ in range(5))
    whole = bayesfit("batch", spec, "--by", "set", "-o", folder / "batch", *options).seconds
    print("| fits | seconds | times one fit |\n| ---: | ---: | ---: |")
    print(f"| {fits:,} | {whole:.1f} | {whole / alone:.0f} |")


if __name__ == "__main__":
    parts = {"quick": quick, "large": large, "batch": batch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
        print()
