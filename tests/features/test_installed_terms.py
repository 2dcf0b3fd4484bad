"""Terms from other packages, with the example of docs/architecture.md installed in a temporary folder."""

import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, command, fit, model_of

from bayesfit.errors import InputError

X = np.linspace(0, 3, 40)
DATA = pd.DataFrame({"x": X, "y": np.random.default_rng(1).normal(np.exp(-2 * X), 0.02)})


def install(folder, package, entry):
    """As a wheel would leave it."""
    (listed := folder / f"{package}-1.0.dist-info").mkdir(parents=True)
    (listed / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (listed / "entry_points.txt").write_text(f"[bayesfit.terms]\n{entry}\n")


def in_new_process(folder, *arguments):
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manuals_term_works_once_it_is_installed(tmp_path, monkeypatch):
    page, site, run = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), tmp_path / "site", tmp_path / "run"
    blocks = re.findall(r"^```\w+[^\n]*\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    install(site, "decay_term", " = ".join(re.findall(r'bayesfit.terms"]\n(\w+) = "(.*)"', page)[0]))
    (site / "decay_term.py").write_text(next(each for each in blocks if "class Decay" in each))
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        draws = fit(DATA, "y ~ decay(x)", run, sampler={"chains": 2, "draws": 300}).draws()
        assert command("report", run, "-o", tmp_path / "report.html").code == 0
    del sys.modules["decay_term"]
    assert abs(draws.rate_x.mean() - 2) < 0.2
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search("<mi>exp</mi>.{0,200}<mi>rate</mi><mrow><mi>x</mi>", report)

    def table(*arguments):
        return pd.read_csv(io.StringIO(in_new_process(site, "-m", "bayesfit", *arguments)))

    predicted = table("predict", run, "--grid", "x=0.5", "--type", "mean").pred_mean[0]
    assert predicted == pytest.approx((draws.b_Intercept + np.exp(-0.5 * draws.rate_x)).mean())
    # A normal density of sd 0.02 has a mean log of 2.5.
    assert 2.1 < table("compare", run, "--kfold", 2, "--jobs", 2).elpd_kfold[0] / len(X) < 2.9

    without = command("predict", run)
    assert without.code == 2 and "fitted with decay_term:Decay for decay(), and no installed package" in without.err


def test_a_broken_or_ambiguous_entry_point_is_named(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    install(tmp_path, "first", "decay = no_such_module:Decay")
    with pytest.raises(InputError, match=r"decay\(\) cannot be loaded from no_such_module:Decay"):
        model_of(DATA, "y ~ decay(x)")
    install(tmp_path / "more", "second", "decay = other:Decay")
    monkeypatch.syspath_prepend(tmp_path / "more")
    with pytest.raises(InputError, match="several packages"):
        model_of(DATA, "y ~ decay(x)")


def test_known_functions_cause_no_search(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda **_: pytest.fail("it searched"))
    model = model_of(DATA, "y ~ poly(x, 2) + I(ifelse(x > 1, sin(x), 0)) + offset(scale(x))")
    assert len(model.parameters.names) == 5
