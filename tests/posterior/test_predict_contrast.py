"""Contrasts against g-computation by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import command, fit

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(
    {"x": RNG.normal(50, 10, 300), "arm": RNG.choice(["a", "b", "c"], 300), "old": RNG.integers(2, size=300)}
)
DATA["y"] = RNG.binomial(1, expit((DATA.x - 50) / 10 + (DATA.arm == "b") - DATA.old))


@pytest.fixture(scope="module")
def result():
    return fit(DATA, "y ~ x_s + arm + old", family="bernoulli", steps={"derive": {"x_s": "scale(x)"}})


def risks(result, **changes):
    """Shape (draws, rows)."""
    rows, d = DATA.assign(**changes), result.draws()
    design = [np.ones(300), (rows.x - DATA.x.mean()) / DATA.x.std(), rows.arm == "b", rows.arm == "c", rows.old]
    return expit(
        d[["b_Intercept", "b_x_s", "b_arm[b]", "b_arm[c]", "b_old"]].to_numpy() @ np.array(design, dtype=float)
    )


@pytest.mark.parametrize(
    ("scale", "label", "compare"),
    [
        ("difference", "b - a", lambda b, a: b - a),
        ("ratio", "b / a", lambda b, a: b / a),
        ("odds", "odds(b) / odds(a)", lambda b, a: b * (1 - a) / (a * (1 - b))),
        ("average", "b", lambda b, a: b),
    ],
)
def test_levels_are_compared_draw_by_draw(result, scale, label, compare):
    exact = compare(risks(result, arm="b").mean(axis=1), risks(result, arm="a").mean(axis=1))
    found = result.contrast("arm", scale=scale).set_index("contrast").loc[label]
    expected = [exact.mean(), exact.std(ddof=1), *np.quantile(exact, [0.025, 0.975])]
    np.testing.assert_allclose(found[["mean", "sd", "lower", "upper"]].astype(float), expected)


def test_a_slope_is_the_average_marginal_effect_on_the_scale_asked(result):
    p, b = risks(result), result.draws().b_x_s.to_numpy()
    exact = np.mean(b * (p * (1 - p)).mean(axis=1))
    assert result.contrast("x_s")["mean"][0] == pytest.approx(exact, rel=1e-4)
    assert result.contrast("x")["mean"][0] == pytest.approx(exact / DATA.x.std(), rel=1e-4)
    assert result.contrast("x_s", type="link")["mean"][0] == pytest.approx(b.mean())


def test_strata_pairs_and_given_values(result):
    found = command("contrast", result.path, "--vary", "x=40,60", "--by", "old", "--by", "arm").table
    gaps = DATA.assign(gap=(risks(result, x=60) - risks(result, x=40)).mean(axis=0)).groupby(["old", "arm"]).gap.mean()
    assert list(zip(found.old, found.arm, strict=True)) == list(gaps.index)
    np.testing.assert_allclose(found["mean"], gaps)
    assert list(result.contrast("arm", pairwise=True).contrast) == ["b - a", "c - a", "c - b"]
    assert list(result.contrast("old").contrast) == ["1 - 0"]
    on_grid = result.contrast("old", grid=["x=50", "arm=a"])["mean"][0]
    assert on_grid == pytest.approx((risks(result, x=50, arm="a", old=1) - risks(result, x=50, arm="a", old=0)).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--vary", "y"], "does not depend"),
        (["--vary", "x=1"], "two values"),
        (["--vary", "x", "--scale", "ratio"], "needs values of x"),
        (["--vary", "arm=a,d"], 'unknown level "d"'),
        (["--vary", "arm", "--by", "odl"], 'no column "odl"'),
        (["--vary", "arm", "--scale", "odds", "--type", "link"], "probabilities"),
        (["--vary", "x=0:1:5000", "--pairwise"], "too many"),
    ],
)
def test_bad_requests_are_refused(result, options, message):
    outcome = command("contrast", result.path, *options)
    assert outcome.code == 2 and message in outcome.err
