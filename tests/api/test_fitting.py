"""`bayesfit.fit`, and what becomes of the run that a fit replaces."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import command

import bayesfit
from bayesfit.engines.interface import Reporter
from bayesfit.posterior.directory import identity

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=40), "y": RNG.poisson(3, 40)})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    Path("spec.yaml").write_text("data: data.csv\nformula: y ~ x\n")


def fit(*options):
    outcome = command("fit", "spec.yaml", "--no-plots", *options)
    assert outcome.code == 0, outcome.err
    return outcome


def test_a_formula_with_a_family_and_priors_is_the_spec_with_those_keys():
    keys, options = {"family": "poisson", "priors": {"b": "normal(0, 0.1)"}}, {"seed": 1, "plots": False}
    expected = bayesfit.fit({"data": "data.csv", "formula": "y ~ x", **keys}, **options).draws()
    for spec, data in (("y ~ x", DATA), (["y ~ x"], "data.csv"), ("spec.yaml", None)):
        np.testing.assert_allclose(bayesfit.fit(spec, data=data, **keys, **options).draws(), expected, rtol=1e-6)
    assert [path.name for path in Path("runs").iterdir()] == ["spec"]


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        ("y ~ x", {}, "needs data"),
        ("y ~ x", {"data": DATA, "priors": "normal(0, 1)"}, "by their keys"),
        ("y ~ x", {"data": DATA, "family": "poison"}, 'Did you mean "poisson"'),
        ("PROGRA~1/none.yaml", {}, "cannot read the spec"),
    ],
)
def test_bad_calls(spec, options, words):
    with pytest.raises(bayesfit.InputError, match=words):
        bayesfit.fit(spec, **options)


def test_a_fit_says_which_rows_it_used_unless_told_not_to(capsys):
    bayesfit.fit("y ~ x", data=DATA, plots=False, reporter=Reporter())
    assert capsys.readouterr().err == ""
    bayesfit.fit("y ~ x", data=DATA, plots=False)
    assert "40 used" in capsys.readouterr().err


def test_a_replaced_run_is_kept_one_deep_and_the_message_says_where():
    kept = Path("runs/.previous/spec")
    first, second = fit("--seed", 1), fit("--seed", 1, "--set", "family=poisson")
    assert "kept" not in first.err and str(kept) in second.err
    assert command("summarize", kept).out == first.out and len(command("predict", kept).table) == 40
    assert "kept" not in fit("--seed", 1, "--set", "family=poisson", "--force").err
    assert command("compare", "runs/spec", "--save-log-lik").code == 0
    assert command("summarize", kept).out == first.out
    fit("--seed", 2)
    assert command("summarize", kept).out == second.out
    assert not list(kept.rglob(".previous")) and not list(kept.rglob("*yours*"))


def test_a_run_in_the_current_folder_is_kept_beside_it(monkeypatch, tmp_path):
    fit("-o", "here")
    earlier = identity(Path("here"))
    monkeypatch.chdir("here")
    bayesfit.fit("../spec.yaml", ".", plots=False, force=True)
    assert identity(tmp_path / ".previous/here") == earlier != identity(Path())


@pytest.mark.parametrize("name", ["data.parquet", "posterior.nc"])
def test_an_edited_binary_file_is_renamed(name):
    fit("--seed", 1)
    Path("runs/spec", name).write_bytes(b"edited")
    fit("--seed", 1)
    assert Path("runs/spec", name.replace(".", ".yours.")).read_bytes() == b"edited"


def test_init_writes_its_guesses_about_codes_and_totals_and_no_other_value():
    rows = DATA.assign(y=DATA.y.mask(DATA.index == 3, -99), who=["Ada Quill", "Bo Reed"] * 20)
    pd.concat([rows, pd.DataFrame({"x": [rows.x.sum()], "y": [rows.y.sum()], "who": "Total"})]).to_csv("t.csv")
    assert command("init", "t.csv", "--response", "y", "-o", "first.yaml").code == 0
    text = Path("first.yaml").read_text()
    assert "-99" in text and "summary_rows: drop" in text and "Quill" not in text
    assert len(bayesfit.check("first.yaml").model.rows) == 39
