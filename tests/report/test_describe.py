"""describe, and the figures of a spec before any fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, model_of, spec_of

import bayesfit
from bayesfit.report.figures.data import data_figure
from bayesfit.report.figures.prior import priors_figure
from report.helpers import ODD, assert_legible, bar_heights, legend, marks, title, xy

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "y": RNG.normal(size=80), "g": RNG.choice(ODD, 80), "id": range(80)})
DATA["gaps"] = DATA.x.where(DATA.g != "_x")
DATA["day"] = pd.date_range("2020-01-01", periods=80)
NAMES = {"count": "n", "mean": "mean", "std": "sd", "min": "min", "25%": "q25", "50%": "median", "max": "max"}


def test_the_rows_are_those_after_the_data_steps():
    spec = spec_of("y ~ z", steps={"filter": "x > 0", "head": 30, "derive": {"z": "2 * x"}})
    table, kept = bayesfit.describe(spec, data=DATA).set_index("column"), DATA[DATA.x > 0].head(30)
    assert list(table.index[:2]) == ["y", "z"]
    expected = kept.assign(z=2 * kept.x)[["y", "z", "gaps"]].describe().T
    np.testing.assert_allclose(table.loc[expected.index, list(NAMES.values())], expected[list(NAMES)])
    assert table.loc["gaps", "missing"] == (kept.g == "_x").sum()
    assert table.loc["day", "values"] == f"{kept.day.min():%Y-%m-%d} to {kept.day.max():%Y-%m-%d}"
    sizes = kept.g.value_counts()
    assert table.loc["g", "distinct"] == len(sizes) and f"({sizes.max()})" in table.loc["g", "values"].split(",")[0]


def test_by_matches_pandas_also_for_a_level_with_no_values():
    table = bayesfit.describe(spec_of("y ~ x"), data=DATA, by="g", columns="gaps").set_index("g")
    expected = DATA.groupby("g").gaps.describe().loc[table.index]
    assert sorted(table.index) == sorted(ODD)
    np.testing.assert_allclose(table[list(NAMES.values())], expected[list(NAMES)])


def test_a_grouping_of_numbers_is_a_category_and_the_response_may_be_absent():
    table = bayesfit.describe(spec_of("later ~ x + (1 | id)"), data=DATA).set_index("column")
    assert table.loc["id", "type"] == "category" and "later" not in table.index


def test_the_figure_has_every_row_in_the_colour_of_its_level():
    figure = data_figure(model_of(DATA, "y ~ x + (1 | id)", priors={"sd": "exponential(1)"}), by="g")
    assert sorted(legend(figure)) == sorted(f"g = {level}" for level in ODD)
    scatter = next(axes for axes in figure.axes if marks(axes, "data"))
    for points, name in zip(marks(scatter, "data"), legend(figure), strict=True):
        np.testing.assert_allclose(points.get_xydata(), DATA.loc[DATA.g == name[4:], ["x", "y"]])
    assert bar_heights(data_figure(model_of(DATA, "y ~ x")).axes[0], "rows").sum() == 80
    assert_legible(figure)


def test_priors_are_drawn_within_their_bounds():
    priors = {"b": "lognormal(0, 0.5)", "sigma": "normal(0, 2)", "Intercept": "constant(3)"}
    figure = priors_figure(model_of(DATA, "y ~ x", priors=priors))
    assert [title(axes) for axes in figure.axes] == ["constant(3)", "lognormal(0, 0.5)", "normal(0, 2)"]
    assert xy(figure.axes[0], "prior")[0][0] == pytest.approx(3)
    for axes, law in zip(figure.axes[1:], [stats.lognorm(0.5), stats.halfnorm(0, 2)], strict=True):
        x, height = xy(axes, "prior")
        np.testing.assert_allclose(height, law.pdf(x) / law.pdf(x).max(), atol=0.01)
    assert_legible(figure)


@pytest.mark.parametrize(("name", "stem"), [("describe", "spec-data"), ("priors", "spec-priors")])
def test_the_commands_print_a_table_and_draw_only_when_asked(tmp_path, monkeypatch, name, stem):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    Path("spec.yaml").write_text("data: data.csv\nformula: y ~ x\n")
    plain = command(name, "spec.yaml")
    assert len(plain.table) >= 3 and not list(tmp_path.glob("*.png"))
    assert command(name, "spec.yaml", "--plot").out == plain.out == command(name, "spec.yaml", "-o", "a.pdf").out
    assert Path(f"{stem}.png").is_file() and Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert command(name, "spec.yaml", "-o", "data.csv").code == 2 and Path("data.csv").read_text().startswith("x,y")


def test_an_unknown_column_is_refused_with_the_nearest():
    with pytest.raises(bayesfit.InputError, match='Did you mean "gaps"'):
        bayesfit.describe(spec_of("y ~ x"), data=DATA, by="gap")
