import numpy as np
import pytest

from bayesfit.engines.density import Density
from bayesfit.errors import BayesfitError


def test_constrain_gives_declared_shapes_and_undoes_unconstrain():
    code = """
    parameters { real<lower=0> s; array[2] matrix[3, 4] m; simplex[3] p; vector[1] one; }
    transformed parameters { real twice = 2 * s; }
    generated quantities { row_vector[4] last = m[2][3]; }
    """
    values = {"s": 2.0, "m": np.arange(24.0).reshape(2, 3, 4), "p": [0.2, 0.3, 0.5], "one": [7.0]}
    density = Density(code, {})
    found = density.constrain(density.unconstrain(values))
    expected = {**values, "twice": 4.0, "last": values["m"][1, 2]}
    assert list(found) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, strict=True)


def test_many_parameters():
    density = Density("parameters { real a; matrix[50000, 2] r; real rr; }", {})
    found = density.constrain(np.arange(100_002.0))
    assert (found["r"].shape, found["r"][3, 1], found["rr"]) == ((50000, 2), 50004, 100_001)


def test_a_rejected_point():
    density = Density("parameters { real x; } transformed parameters { real<lower=0> y = x; }", {})
    point = np.array([-1.0])
    assert density(point)[0] == -np.inf
    assert density.climb(point) is None
    assert np.isnan(density.constrain(point)["y"])


def test_climb_keeps_its_best_point_when_the_line_search_fails():
    density = Density('parameters { real x; } model { if (x > 1) reject("no"); x ~ normal(3, 1); }', {})
    assert 0 < density.climb(np.array([-50.0]))[0] <= 1


@pytest.mark.parametrize("code", ["parameters { real x }", "data { int<lower=0> n; }"])
def test_a_bad_program_or_bad_data_is_a_message(code):
    with pytest.raises(BayesfitError, match="could not build"):
        Density(code, {"n": -1})
