"""The worked scientific models recover what data/simulate_science.py put in."""

import runpy

import numpy as np
import pandas as pd
import pytest
from support import ROOT, assert_recovers

import bayesfit

SIMULATION = runpy.run_path(str(ROOT / "data/simulate_science.py"))
TRUTHS = {
    "cylinder-dimensionless": {"sigma": 0.15},
    "predator-prey": {"birth": 0.6, "predation": 0.03, "feeding": 0.025, "death": 0.8, "H0": 30, "L0": 6},
    "doses": {"uptake": 1.2, "volume": 30, "b_log_clearing_Intercept": np.log(0.15), "sigma": 0.1},
    "strategies": {"theta[majority]": 0.4, "theta[minority]": 0.15, "theta[first]": 0.25, "theta[guess]": 0.2},
}


def fitted(name, folder):
    settings = {"sampler.chains": 2, "sampler.draws": 400} if name in ("predator-prey", "doses") else {}
    return bayesfit.fit(ROOT / f"specs/{name}.yaml", folder, settings=settings, seed=1, plots=False)


@pytest.mark.parametrize("name", TRUTHS)
def test_recovers(name, tmp_path):
    found = fitted(name, tmp_path)
    assert_recovers(found, TRUTHS[name], sds=3)
    assert "correlated" not in " ".join(found.diagnostics.warnings)


def test_the_spline_follows_the_true_curve(tmp_path):
    curve = fitted("blossoms", tmp_path).predict(grid={"year": np.arange(900, 2021, 20)}, type="mean")
    assert (abs(curve.pred_mean - SIMULATION["first_bloom"](curve.year)) < 3 * curve.pred_sd).all()


def test_the_cylinder_fixes_only_a_product_and_says_so(tmp_path):
    found, bodies = fitted("cylinder", tmp_path), pd.read_csv(ROOT / "data/bodies.csv")
    product = found.draws().eval("k * p ** 2") * np.pi
    assert abs(product.mean() - 12 * (bodies.height.mean() / 100) ** 3 / bodies.weight.mean()) < 3 * product.std()
    assert "k and p are almost perfectly correlated" in " ".join(found.diagnostics.warnings)
