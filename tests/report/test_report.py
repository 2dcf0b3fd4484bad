"""The HTML report."""

import base64
import html
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import command, fit, model_of, spec_of

import bayesfit
from bayesfit.report.notation import model_notation
from report.helpers import ODD, rows_of

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.uniform(1, 9, 90), "g": RNG.choice(list("abcde"), 90), "n": 9, "t": np.arange(90)})
DATA["y"], DATA["k"], DATA["e"] = DATA.x + RNG.normal(size=90), RNG.integers(1, 5, 90), 0.1
SCRIPT = "<script>alert(1)</script>"
RUN_NAME = "<em>&run" if os.name == "posix" else "&amp;run"  # Windows allows no angle brackets


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    data = DATA.assign(**{"<i>": np.random.default_rng(2).choice([*ODD, SCRIPT], 90), "<u>": DATA.x})
    folder = tmp_path_factory.mktemp("report") / RUN_NAME
    return fit(data, "y ~ `<u>` + (1 | `<i>`)", folder, priors={"sigma": "exponential(0.5)"})


@pytest.fixture(scope="module")
def page(result):
    return bayesfit.write_report(result, result.path.parent / "page.html").read_text(encoding="utf-8")


def test_the_page_stands_alone(page):
    sources = re.findall(r'\b(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 5 and "url(" not in page
    assert all(base64.b64decode(source.removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG" for source in sources)


def test_the_page_has_the_runs_facts(page, result):
    assert result.diagnostics.verdict in page and f"bayesfit {bayesfit.__version__}" in page
    assert "parameters {" in page and "Bayesian R²" in page
    prior, estimate, *_ = (row for row in rows_of(page) if row[0] == "sigma")
    assert prior[1:3] == ["exponential(0.5)", "the spec"]
    assert float(estimate[1]) == pytest.approx(result.draws().sigma.mean(), abs=1e-3)
    assert next(row for row in rows_of(page) if row[0] == "b_Intercept")[2] == "default"


def test_users_text_stays_text(page):
    assert not re.search(r"<(script|b|i|u|em)\b", page)
    for text in ("&lt;script&gt;alert(1)", "<mi>&lt;u&gt;</mi>", f"<h1>{html.escape(RUN_NAME)}</h1>", "$x$", "=1+1"):
        assert text in page


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_a_failed_fit_says_so_first_and_a_default_name_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run-report.html").write_text("mine")
    result = fit(DATA, "y ~ 1", sampler={"draws": 10, "chains": 2})
    outcome = command("report", result.path)
    page = Path(outcome.out.strip()).read_text(encoding="utf-8")
    assert page.index("Do not trust this result") < page.index("<h2") and "Do not trust" in outcome.err
    assert Path("run-report.html").read_text() == "mine"
    assert command("report", result.path, "-o", "data.csv").code == 2


def test_a_report_of_the_priors_needs_no_response(tmp_path):
    priors = {"Intercept": "normal(0, 1)", "b": "normal(0, 1)", "sigma": "constant(1)"}
    result = bayesfit.prior_predict(spec_of("new ~ x", priors=priors), data=DATA, plots=False, seed=1)
    page = bayesfit.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Regression lines drawn from the priors" in page and "could not be drawn" not in page


def flat(element):
    """MathML as one line of text."""
    parts = [flat(child) for child in element]
    forms = {"msub": "{}_{{{}}}", "msup": "{}^{}", "mfrac": "({})/({})", "msqrt": "sqrt({})"}
    return forms[element.tag].format(*parts) if element.tag in forms else (element.text or "") + "".join(parts)


NONLINEAR = {"nonlinear": True, "priors": {"alpha": "normal(0, 1) T[0, ]", "Intercept_r": "normal(0, 1)"}}
ODE = {"ode": {"time": "t", "states": {"C": {"rate": "-r * C", "initial": "5"}}}, "priors": {"r": "exponential(1)"}}


@pytest.mark.parametrize(
    ("formula", "keys", "expected"),
    [
        ("y ~ x", {}, "y_{i}∼Gaussian(μ_{i},σ)"),
        ("y ~ I(x^2) + offset(x)", {}, "μ_{i}=b_{Intercept}+b_{I(x^2)}x_{i}^2+offset(x)_{i}"),
        ("k | trials(n) ~ x", {"family": "binomial"}, "logit(μ_{i})=b_{Intercept}+b_{x}x_{i}"),
        (["y ~ 1", "sigma ~ x"], {}, "log(σ_{i})=b_{sigma_Intercept}+b_{sigma_x}x_{i}"),
        ("y ~ 0 + g", {}, "μ_{i}=b_{g[a]}g[a]_{i}+…+b_{g[e]}g[e]_{i}"),
        ("y ~ 0 + (x | g)", {}, "μ_{i}=r_{g[i],Intercept}+r_{g[i],x}x_{i}"),
        ("y ~ (x | g)", {}, "(r_{gj,Intercept},r_{gj,x})∼MVNormal(0,Scor_{g}S)"),
        ("y | se(e, sigma = TRUE) ~ 1", {}, "y_{i}∼Gaussian(μ_{i},sqrt(σ^2+e_{i}^2))"),
        ("y ~ s(x, by = g)", {}, "μ_{i}=b_{Intercept}+s(x_{i},by=g_{i})"),
        ("y ~ me(x, e)", {}, "μ_{i}=b_{Intercept}+b_{me(x)}me(x_{i},e_{i})"),
        ("y ~ mo(k) + gp(x)", {}, "μ_{i}=b_{Intercept}+b_{mo(k)}mo(k_{i})+gp(x_{i})"),
        ("y ~ ar(t)", {}, "c_{i}=ar_{[1]}e_{i−1}"),
        (["y ~ alpha / (r + x)", "r ~ 1"], NONLINEAR, "μ_{i}=(α)/(r_{i}+x_{i})"),
        (["y ~ alpha / (r + x)", "r ~ 1"], NONLINEAR, "α∼Normal(0,1)T[0,∞]"),
        ("y ~ C", ODE, "(dC)/(dt)=−r⋅C"),
        (None, {"segments": ["y ~ 1", "~ 0 + x"]}, "μ_{i}=Intercept_{1}+x_{2}⋅pmax(x_{i}−cp_{1},0)"),
        (
            "y ~ 1",
            {"mixture": {"a": {}, "b": {}}},
            "y_{i}∼θ_{[a]}Gaussian(μ_{a,i},σ_{a})+θ_{[b]}Gaussian(μ_{b,i},σ_{b})",
        ),
    ],
)
def test_notation(formula, keys, expected):
    lines = [line for block in model_notation(model_of(DATA, formula, **keys)) for line in block]
    markup = (f"<math>{line.left}<mo>{line.relation}</mo>{''.join(line.right)}</math>" for line in lines)
    assert expected in [flat(ElementTree.fromstring(text)) for text in markup]
