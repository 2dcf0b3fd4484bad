"""A weight of 3 is three copies of the row, in every table. Figures are in test_figures_scales."""

import numpy as np
import pandas as pd
import pytest
from support import command

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=48), "f": np.tile(["a", "b"], 24), "g": np.arange(48) // 6})
ROWS["y"] = 1 + ROWS.x * (1 + (ROWS.f == "b")) + rng.normal(0, 1, 8)[ROWS.g] + rng.normal(0, 0.5, 48)
ROWS["w"] = np.where((ROWS.x > 0) & (ROWS.f == "b"), 7, rng.integers(1, 3, 48))
TERMS = "x * f + (1 | g)"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = []
    for rows, left in ((ROWS, "y | weights(w)"), (ROWS.loc[ROWS.index.repeat(ROWS.w)], "y")):
        found.append(folder := tmp_path_factory.mktemp("weights"))
        rows.to_csv(folder / "d.csv", index=False)
        (folder / "spec").write_text(f"data: d.csv\nformula: {left} ~ {TERMS}\nsampler: {{draws: 2000, seed: 1}}\n")
        assert command("fit", folder / "spec", "-o", folder / "run", "--no-plots").code == 0
        assert command("prior-predict", folder / "spec", "-o", folder / "first", "--no-plots").code == 0
    return found


# The command, the column to compare, and the column that measures its error; or None where it must be exact.
TABLES = [
    ("priors first", "prior", None),  # before any widening, which the draws decide
    ("summarize run", "mean", "sd"),
    ("summarize run --effects coef", "n", None),
    ("summarize run --table r2", "mean", "sd"),
    ("summarize run --table variance", "mean", "sd"),
    ("summarize run --table publication --pars ^b_f", "Parameter", None),
    ("hypothesis run b_x>1", "mean", "sd"),
    ("predict run --grid f --type mean", "x", None),
    ("predict run --grid f --type mean", "pred_mean", "pred_sd"),
    ("predict run --average", "mean", "sd"),
    ("predict run --average --by f --groups marginal", "mean", "sd"),
    ("contrast run --vary f", "mean", "sd"),
    ("contrast run --vary x", "mean", "sd"),
    ("contrast run --vary x --step 1 --by g", "mean", "sd"),
    ("compare run", "elpd_loo", "se_loo"),
    ("compare run", "se_loo", "se_loo"),
    ("compare run --criterion waic", "elpd_waic", "se_waic"),
]


@pytest.mark.parametrize(("line", "column", "error"), TABLES)
def test_weighted_and_expanded_rows_give_one_table(folders, line, column, error):
    name, target, *options = line.split()
    weighted, expanded = (command(name, folder / target, *options).table for folder in folders)
    if error:
        assert (np.abs(weighted[column] - expanded[column]) < 0.15 * expanded[error]).all()
    else:
        pd.testing.assert_series_equal(weighted[column], expanded[column])


def test_observations_count_the_copies(folders):
    table = command("summarize", folders[0] / "run", "--table", "publication").table.set_index("Parameter")
    assert float(table.Mean["Observations"]) == ROWS.w.sum()
