"""Prior sensitivity by power-scaling."""

import numpy as np
import pytest
from scipy import stats
from support import command, fit, spec_of

import bayesfit

Y = np.random.default_rng(1).normal(5, 1, 20)


def sensitivity(result, **options):
    return result.summary(table="sensitivity", **options).set_index("parameter")


@pytest.mark.parametrize(
    ("rows", "prior", "diagnosis"),
    [(20, "normal(0, 100)", ""), (20, "normal(0, 0.3)", "conflict"), (1, "normal(5, 0.1)", "outweighs")],
)
def test_diagnosis(rows, prior, diagnosis):
    found = sensitivity(fit({"y": Y[:rows]}, "y ~ 1", priors={"Intercept": prior, "sigma": "constant(1)"}))
    said = found.diagnosis["b_Intercept"]
    assert diagnosis in said and bool(said) == bool(diagnosis) and found.diagnosis["sigma"] == ""


def test_it_agrees_with_arviz_and_scales_only_the_top_of_a_hierarchy():
    from arviz_stats.base import array_stats

    priors = {"Intercept": "normal(m, 0.5)", "m": "normal(3, 1)", "sigma": "exponential(4)"}
    result = fit({"y": Y}, "y ~ 1", priors=priors)
    draws, found = result.draws(), sensitivity(result, derive="twice=2*sigma")
    logs = {
        "prior_scaling": stats.norm.logpdf(draws.m, 3, 1) - 4 * draws.sigma.to_numpy(),
        "likelihood_scaling": stats.norm.logpdf(Y[:, None], draws.b_Intercept, draws.sigma).sum(axis=0),
    }
    for column, log in logs.items():
        weights = [np.exp((power - 1) * log) for power in (1 / 1.01, 1.01)]
        lower, upper = ((each / each.sum())[None] for each in weights)
        for name in ("b_Intercept", "m", "sigma"):
            wanted = array_stats.power_scale_sense(draws[name].to_numpy()[None], lower, upper, 1 / 1.01, 1.01)
            assert found[column][name] == pytest.approx(wanted, rel=0.05, abs=0.002)
        assert found[column]["twice"] == pytest.approx(found[column]["sigma"])


def test_the_command_and_the_report(tmp_path):
    result = fit({"y": Y, "g": np.arange(20) % 4}, "y ~ 1 + (1 | g)", priors={"sigma": "normal(0, 0.1)"})
    found = command("summarize", result.path, "--table", "sensitivity", "--effects", "all").table
    assert len(found) == 7 and np.isfinite(found.prior_scaling).all()
    page = bayesfit.write_report(result, tmp_path / "report.html").read_text()
    assert "Prior sensitivity" in page and "prior and data may conflict" in page
    prior = bayesfit.prior_predict(spec_of("y ~ 1"), data={"y": Y}, plots=False)
    refused = command("summarize", prior.path, "--table", "sensitivity")
    assert refused.code == 2 and "priors alone" in refused.err
