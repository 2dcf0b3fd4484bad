"""bs(), ns() and poly() against R, and their stored bases."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from support import fit, model_of

import bayesfit
from bayesfit.data import bases
from bayesfit.data.evaluate import Columns
from bayesfit.data.read import table_from_columns
from bayesfit.errors import InputError
from bayesfit.formula.parse import template

X = np.array([0.3, 1, 1.4, 2, 3.5, 3.5, 4, 6, 7.7, 9, 10])
NEW = np.array([-1, 2.5, 8, 12])
# R's ncol(b) and predict(b, NEW) %*% sqrt(1:ncol(b)), for each basis b on X.
FROM_R = {
    "bs(x)": (3, [-0.434804826, 0.595723478, 1.51886895, 1.92064948]),
    "bs(x,df=5)": (5, [-2.78974545, 1.31446899, 1.96597995, 2.58257596]),
    "bs(x,df=4,degree=2,intercept=TRUE)": (4, [0.61239499, 1.42332269, 1.84031202, 2.17009564]),
    "bs(x,knots=[2,5],degree=1)": (3, [-0.764705882, 1.06903559, 1.60491591, 1.85918571]),
    "bs(x,knots=[4],Boundary.knots=[0,11])": (4, [-0.922330555, 1.08389254, 1.68344687, 2.11916245]),
    "ns(x)": (1, [-0.107455551, 0.181847855, 0.636467494, 0.967099958]),
    "ns(x,df=3)": (3, [0.0154658551, 0.0786942851, 1.3484958, 2.07531993]),
    "ns(x,df=3,intercept=TRUE)": (3, [-0.558148328, 0.38263501, 1.44120763, 2.00607834]),
    "ns(x,knots=[3,5],Boundary.knots=[1,9])": (3, [0.0192501154, 0.0403182835, 1.50131017, 2.3780589]),
    "ns(x,df=2,Boundary.knots=[1,9])": (2, [-0.0733038927, 0.0695917108, 1.16783438, 2.35167691]),
    "poly(x,3)": (3, [-2.13463525, 0.155548755, -0.581513575, 8.05918836]),
    "poly(x,2,raw=TRUE)": (2, [0.414213562, 11.3388348, 98.509668, 215.646753]),
}


def basis_of(text, x=X):
    call = template(text)
    return bases.BASES[call.function](call, Columns(table_from_columns({"x": x}, "data")))


@pytest.mark.parametrize("text", FROM_R)
def test_bases_are_those_of_r_inside_and_beyond_the_data(text):
    size, expected = FROM_R[text]
    np.testing.assert_allclose(basis_of(text).at(NEW) @ np.sqrt(np.arange(1, size + 1)), expected, rtol=1e-7)


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
@pytest.mark.parametrize("derivative", [0, 1])
def test_pieces_match_scipy_at_knots_ends_and_repeated_knots(degree, derivative):
    basis = basis_of(f"bs(x, knots = [2, 4, 4, 9], degree = {degree}, intercept = TRUE)")
    exact = BSpline(basis.state["knots"], np.eye(basis.size), degree)(np.r_[X, NEW], derivative)
    np.testing.assert_allclose(basis.pieces(np.r_[X, NEW], derivative), exact, atol=1e-10)


@pytest.mark.parametrize("term", ["bs(x, df = 6)", "ns(x, df = 4)", "poly(x, 3)", "bs(log(x), df = 4):g"])
def test_a_stored_run_predicts_from_its_stored_basis(tmp_path, monkeypatch, term):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(1, 7, 80), "g": np.tile(["a", "b"], 40)})
    rows["y"] = np.sin(rows.x) + rng.normal(0, 0.1, 80)
    fitted = fit(rows, f"y ~ {term}", tmp_path).predict(type="mean").pred_mean
    for kind in bases.BASES.values():
        monkeypatch.setattr(kind, "learn", None)
    assert bayesfit.load(tmp_path).predict(rows[5:6], type="mean").pred_mean[5] == pytest.approx(fitted[5])
    assert np.std(fitted - np.sin(rows.x)) < 0.15


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, df = 2)", "df"),
        ("bs(x, df = 1e9)", "df"),
        ("bs(x, df = 5, knots = [2])", "df and knots both set the knots"),
        ("bs(x, knots = [2, 11])", "strictly between 0.3 and 10"),
        ("ns(x, degree = 2)", "degree"),
        ("ns(x, Boundary.knots = [1, 1])", "two different numbers"),
        ("bs(x > 1, df = 6)", "too few distinct values"),
        ("poly(x, 10)", "too few distinct values"),
    ],
)
def test_bad_arguments_are_located(term, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of({"x": X, "y": X**2}, f"y ~ {term}")
    assert caught.value.where
