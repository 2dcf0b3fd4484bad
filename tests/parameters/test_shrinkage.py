"""The horseshoe and R2D2 priors against their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit, model_of, summary

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(RNG.normal(size=(40, 50))).add_prefix("x")
WIDE["y"] = 3 * WIDE.x0 - 2 * WIDE.x1 + RNG.normal(size=40)


def prior_draws(prior, formula="y ~ x0 + x1 + x2", **keys):
    model = model_of(WIDE, formula, priors={"b": prior, **keys.pop("priors", {})}, **keys)
    return model.parameters.draw(np.random.default_rng(1), 5000)


@pytest.mark.parametrize(
    ("arguments", "scale"), [("par_ratio = 0.5", 3 * 0.5 / 40**0.5), ("scale_global = 0.2, autoscale = false", 0.2)]
)
def test_horseshoe_slopes_follow_the_paper(arguments, scale):
    drawn = prior_draws(f"horseshoe(df = 3, scale_slab = 1.5, {arguments})", priors={"sigma": "constant(3)"})
    local, common = np.abs(stats.t.rvs(3, size=5000, random_state=1)), stats.halfcauchy.rvs(size=5000, random_state=2)
    slab, free = 1.5**2 * stats.invgamma.rvs(2, scale=2, size=5000, random_state=3), (scale * common * local) ** 2
    exact = stats.norm.rvs(0, np.sqrt(slab * free / (slab + free)), random_state=4)
    assert stats.ks_2samp(drawn["b_x1"], exact).pvalue > 0.001


def test_r2d2_puts_a_beta_on_the_explained_share():
    drawn = prior_draws("R2D2(mean_R2 = 0.3, prec_R2 = 10)")
    assert stats.kstest(drawn["R2D2_R2"], stats.beta(3, 7).cdf).pvalue > 0.001
    explained = sum(drawn[f"b_x{k}"] ** 2 for k in range(3)) / drawn["sigma"] ** 2
    assert np.mean(explained * (1 / drawn["R2D2_R2"] - 1)) == pytest.approx(1, abs=0.06)


def test_each_formula_is_shrunk_apart_and_a_slope_can_opt_out():
    drawn = prior_draws("horseshoe()", ["y ~ x0 + x1", "x9 ~ x0 + x1"], priors={"b_y_x0": "normal(5, 0.1)"})
    assert {"hs_global_y", "hs_global_x9", "hs_local_y[x1]"} <= drawn.keys() and "hs_local_y[x0]" not in drawn
    assert drawn["b_y_x0"].mean() == pytest.approx(5, abs=0.01)


def test_two_signals_are_found_among_more_columns_than_rows():
    priors = {"b": "horseshoe(df = 3, par_ratio = 0.05)"}
    run = fit(WIDE, "y ~ " + " + ".join(WIDE.columns[:50]), priors=priors, sampler={"chains": 2, "draws": 500})
    means = summary(run)["mean"][[f"b_x{k}" for k in range(50)]].to_numpy()
    assert run.diagnostics.trustworthy
    np.testing.assert_allclose(means, np.r_[3, -2, np.zeros(48)], atol=0.5)
