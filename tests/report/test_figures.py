"""What each kind of figure draws, against the tables of the same run."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, fit, spec_of, summary

import bayesfit
from bayesfit import InputError, plot
from bayesfit.report.figures.registry import KINDS
from report.helpers import (
    ODD,
    assert_legible,
    assert_refused,
    band,
    bar_heights,
    caption,
    legend,
    mark,
    marks,
    row_labels,
    sticks,
    title,
    xy,
)

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.uniform(30, 60, 120), "f": RNG.choice(["a", "b"], 120), "g": RNG.choice(ODD, 120)})
DATA["y"] = 100 + DATA.x + 8 * (DATA.f == "b") + DATA.g.map(dict(zip(ODD, range(0, 18, 3), strict=True)))
DATA["y"] += RNG.normal(0, 4, 120)
DATA["count"] = RNG.poisson(np.exp(DATA.x / 40))


@pytest.fixture(scope="module")
def line():
    steps = {"derive": {"z": "scale(x)"}}
    return fit(DATA, "y ~ z", steps=steps, priors={"Intercept": "normal(150, 3)", "b": "normal(5, 2)"})


@pytest.fixture(scope="module")
def grouped():
    return fit(DATA, "y ~ x * f + (1 | g)")


@pytest.fixture(scope="module")
def counts():
    return fit(DATA, "count ~ x", family="poisson")


def test_trace_shows_each_chain_in_order(line):
    figure, draws = plot("trace", line), line.draws()
    assert [title(axes) for axes in figure.axes] == line.run.parameters
    np.testing.assert_array_equal(xy(figure.axes[1], "chain 3")[1], draws[draws.chain == 3].b_z)


def test_rank_counts_each_chains_ranks(line):
    draws = line.draws()
    ranks = stats.rankdata(draws.sigma, "ordinal")[draws.chain == 2] - 1
    heights = bar_heights(plot("rank", line, pars="sigma").axes[0], "chain 2")
    np.testing.assert_allclose(heights / heights.sum() * 1000, np.bincount(ranks.astype(int) // 200), atol=4)


@pytest.mark.parametrize("interval", ["eti", "hdi"])
def test_density_is_shaded_over_the_summarys_interval(line, interval):
    (axes,) = plot("density", line, pars="sigma", probs=0.8, interval=interval).axes
    row, (x, _, upper) = summary(line, probs=0.8, interval=interval).loc["sigma"], band(axes, "interval 0.8")
    assert (x[0], x[-1]) == pytest.approx((row.lower, row.upper))
    assert np.trapezoid(upper, x) == pytest.approx(0.8, abs=0.02)


def test_density_by_chain(line):
    x, height = xy(plot("density", line, pars="b_z", chains=True).axes[0], "chain 4")
    assert np.trapezoid(x * height, x) == pytest.approx(line.draws().query("chain == 4").b_z.mean(), rel=0.01)


@pytest.mark.parametrize("effects", ["group", "coef"])
def test_forest_of_groups_matches_the_summary(grouped, effects):
    (axes,) = plot("forest", grouped, effects=effects, sort=True, probs=0.9).axes
    table = grouped.summary(effects=effects, probs=0.9, point="median")
    places, lower, upper = sticks(axes, "90% interval", upright=False)
    np.testing.assert_allclose([lower, upper], [table.lower, table.upper])
    assert all(f"[{row_labels(axes)[int(at)]}," in name for at, name in zip(places, table.parameter, strict=True))
    assert list(places) == list(stats.rankdata(table["median"]) - 1)


def test_runs_share_their_axes_and_line_up_by_parameter(line, grouped):
    first, second = plot("forest", line, grouped).axes
    assert first.get_xlim() == second.get_xlim() and first.get_ylim() == second.get_ylim()
    assert [row_labels(first)[int(at)] for at in xy(second, "points")[1]] == grouped.run.parameters
    figure = plot("density", line, grouped, pars=["sigma", "b_z"])
    one, other = (axes for axes in figure.axes if axes.get_xlabel() == "sigma")
    assert one.get_xlim() == other.get_xlim() and one.get_position().y0 == other.get_position().y0
    assert title(one) != title(other)


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_pairs_and_trace_mark_the_divergences():
    settings = {"tuning": "off", "adapt_delta": 0.2, "draws": 300}
    result = fit(DATA, "y ~ 1", sampler=settings, priors={"Intercept": "normal(0, tau)", "tau": "lognormal(0, 9)"})
    draws = result.draws(sampler=True).query("diverging__ == 1")
    assert len(draws)
    axes = plot("pairs", result).axes[1]
    np.testing.assert_array_equal(xy(axes, "divergences"), [draws.b_Intercept, draws.sigma])
    np.testing.assert_array_equal(xy(plot("trace", result).axes[0], "divergences")[0], draws.draw)


def test_prior_is_exact_and_on_the_scale_that_it_is_stated_on(line):
    axes = plot("prior", line, pars="Intercept").axes[0]
    x, height = xy(axes, "prior")
    np.testing.assert_allclose(height, stats.norm.pdf(x, 150, 3) / stats.norm.pdf(0, 0, 3), atol=1e-3)
    assert title(axes) == "normal(150, 3)"
    x, height = xy(plot("prior", fit(DATA, "y ~ x"), pars="Intercept").axes[0], "posterior")
    assert x[height.argmax()] == pytest.approx(DATA.y.mean(), abs=0.5)


def test_fit_draws_what_predict_gives_on_the_original_axis(line):
    (axes,) = plot("fit", line, probs=[0.5, 0.89]).axes
    assert axes.get_xlabel() == "x"
    np.testing.assert_allclose(xy(axes, "data"), [DATA.x, DATA.y])
    for kind in ("mean", "predictive"):
        for prob in (0.5, 0.89):
            x, lower, upper = band(axes, f"{kind} {prob}")
            table = line.predict(grid={"x": x}, type=kind, probs=prob)
            noise = 0.7 if kind == "predictive" else 0  # which the ribbon is rid of
            np.testing.assert_allclose([lower, upper], [table.pred_lower, table.pred_upper], atol=noise)
    assert (x[0], x[-1]) == pytest.approx((DATA.x.min(), DATA.x.max()))


@pytest.mark.parametrize("rows", [{"grid": "z=-3:3:4"}, {"new": {"z": [1, -3, 3, -1]}, "x": "z"}])
def test_sampled_lines_are_draws_of_the_mean(line, rows):
    segments = np.array(mark(plot("fit", line, lines=5, **rows).axes[0], "lines").get_segments())
    draws = line.draws().iloc[line.run.thinned(5)]
    expected = draws.b_Intercept.to_numpy()[:, None] + np.outer(draws.b_z, [-3, -1, 1, 3])
    np.testing.assert_allclose(segments[..., 1], expected)


def test_facets_have_their_own_rows_and_deviations(grouped):
    figure = plot("fit", grouped, facet="g", grid=["f=b"], ncol=2)
    assert sorted(title(axes) for axes in figure.axes) == sorted(f"g = {level}" for level in ODD)
    assert len({axes.get_position().x0 for axes in figure.axes}) == 2
    for axes in figure.axes:
        level, (x, lower, _) = title(axes)[4:], band(axes, "mean 0.95")
        np.testing.assert_allclose(xy(axes, "data")[1], DATA.y[(DATA.g == level) & (DATA.f == "b")])
        np.testing.assert_allclose(
            lower, grouped.predict({"x": x, "f": ["b"] * 80, "g": [level] * 80}, type="mean").pred_lower
        )
    assert "f = b" in caption(figure)


def test_pooled_data_are_shown_with_predictions_for_a_new_group(grouped):
    figure = plot("fit", grouped, grid="f=a")
    x, lower, upper = band(figure.axes[0], "predictive 0.95")
    typical = grouped.predict(grid={"x": x, "f": "a"})
    assert np.mean(upper - lower) > 1.4 * np.mean(typical.pred_upper - typical.pred_lower)
    assert "a new g" in caption(figure)


def test_effects_colour_an_interaction_and_hold_the_rest(grouped):
    figure = plot("effects", grouped)
    along, across = figure.axes
    assert legend(figure)[:2] == ["f = a", "f = b"] and not marks(along, "data")
    x, _, upper = band(along, "mean 0.95", 1)
    np.testing.assert_allclose(upper, grouped.predict(grid={"x": x, "f": "b"}, type="mean").pred_upper)
    np.testing.assert_allclose(sticks(across, "mean 0.95")[1], grouped.predict(grid="f", type="mean").pred_lower)


def test_predictive_densities_and_intervals_match_predict(grouped):
    new = {"x": [40, 40], "f": ["a", "a"], "g": ["$x$", "you"]}
    table, figure = grouped.predict(new, probs=0.8), plot("predictive", grouped, new=new, probs=0.8)
    assert [title(axes) for axes in figure.axes] == ["g = $x$", "g = you"] and '"you"' in caption(figure)
    np.testing.assert_allclose([band(axes, "interval 0.8")[0][-1] for axes in figure.axes], table.pred_upper)
    (axes,) = plot("predictive", grouped, new=new, probs=0.8, style="intervals").axes
    np.testing.assert_allclose(sticks(axes, "80% interval", upright=False)[1], table.pred_lower)


def test_check_overlays_the_observed_density(line):
    (axes,) = plot("check", line, lines=12).axes
    x, height = xy(axes, "observed")
    assert np.trapezoid(x * height, x) == pytest.approx(DATA.y.mean(), rel=0.005)
    means = [np.trapezoid(x * y, x) for x, y in (part.T for part in mark(axes, "simulated").get_segments())]
    assert len(means) == 12 and 0.1 < np.std(means) < 3 and np.mean(means) == pytest.approx(DATA.y.mean(), rel=0.01)


def test_check_has_bars_for_counts(counts):
    (axes,) = plot("check", counts).axes
    heights = bar_heights(axes, "observed")
    np.testing.assert_array_equal(heights, np.bincount(DATA["count"], minlength=len(heights)))
    draws = counts.draws()
    zeros = np.exp(-np.exp(draws.b_Intercept.to_numpy()[:, None] + np.outer(draws.b_x, DATA.x))).sum(axis=1).mean()
    simulated = xy(axes, "simulated")[1]
    assert simulated.sum() == pytest.approx(120) and simulated[0] == pytest.approx(zeros, abs=0.4)


@pytest.mark.parametrize(
    ("name", "compute"),
    [
        ("sd", pd.Series.std),
        ("max", pd.Series.max),
        ("skew", stats.skew),
        ("q90", lambda y: y.quantile(0.9)),
        ("zeros", lambda y: (y == 0).mean()),
    ],
)
def test_check_of_a_statistic(counts, name, compute):
    (axes,) = plot("check", counts, stat=name, ndraws=200).axes
    assert xy(axes, "observed")[0][0] == pytest.approx(compute(DATA["count"]))
    assert bar_heights(axes, "simulated").sum() == 200


def test_check_by_group_finds_what_a_model_leaves_out(line, grouped):
    def missed(axes):
        _, lower, upper = sticks(axes, "95% interval", upright=False)
        return np.sum((xy(axes, "marks")[0] < lower) | (xy(axes, "marks")[0] > upper))

    first, second = plot("check", line, grouped, by="g").axes
    np.testing.assert_allclose(xy(first, "marks")[0], DATA.groupby("g").y.mean()[row_labels(first)])
    assert missed(first) >= 2 and not missed(second)


def test_shrinkage_lies_between_the_raw_means_and_the_overall_one():
    pooled, complete = fit(DATA, "y ~ 1 + (1 | g)"), fit(DATA, "y ~ 1")
    first, second = plot("shrinkage", pooled, complete).axes
    (raw, places), estimates, centre = xy(first, "marks"), xy(first, "points")[0], DATA.y.mean()
    for level, rows in DATA.groupby("g"):
        place = row_labels(first).index(f"{level} (n = {len(rows)})")
        assert raw[places == place] == pytest.approx(rows.y.mean())
    assert list(places) == list(stats.rankdata(raw) - 1)
    assert 0.3 < np.polyfit(raw, estimates, 1)[0] < 0.97
    np.testing.assert_allclose(xy(second, "points")[0], centre, atol=0.2)
    _, lower, upper = sticks(plot("shrinkage", pooled, type="predictive").axes[0], "95% interval", upright=False)
    np.testing.assert_allclose(upper - lower, pooled.predict(grid="g").eval("pred_upper - pred_lower"), rtol=0.08)


def test_residuals_are_those_of_predict(line):
    fitted = line.predict(type="mean").pred_mean
    np.testing.assert_allclose(xy(plot("residuals", line, ndraws=4000).axes[0], "residuals"), [fitted, DATA.y - fitted])
    by_level = xy(plot("residuals", line, x="f", ndraws=4000).axes[0], "binned")[1]
    np.testing.assert_allclose(by_level, (DATA.y - fitted).groupby(DATA.f).mean())


def test_loo_pit_passes_a_right_model_and_fails_a_wrong_one(counts):
    def is_inside(result):
        (axes,) = plot("loo-pit", result).axes
        (_, lower, upper), gaps = band(axes, "envelope"), xy(axes, "difference")[1]
        return np.all((lower <= gaps) & (gaps <= upper))

    assert is_inside(counts) and not is_inside(fit(DATA, "y ~ x", priors={"sigma": "constant(20)"}))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("basis", "classes", "grid", "funnel")])
def test_every_kind_is_legible_and_has_labelled_axes(grouped, kind):
    figure = plot(kind, grouped)
    assert_legible(figure)
    assert figure.axes[-1].get_xlabel()


def test_names_stay_text_in_a_file(tmp_path):
    data = DATA.rename(columns={"x": "$x$", "y": r"$\frac$", "g": "<b>"})
    result = fit(data, r"`$\frac$` ~ `$x$` + `<b>`")
    plot("fit", result, output=tmp_path / "fit.svg")
    texts = {element.text for element in ElementTree.parse(tmp_path / "fit.svg").iter() if element.tag.endswith("text")}
    assert texts >= {"$x$", r"$\frac$", *(f"<b> = {level}" for level in ODD)}


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("b/a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_a_named_file_is_replaced_in_its_format(line, tmp_path, name, start):
    for _ in range(2):
        outcome = command("plot", "density", line.path, "-o", tmp_path / name)
        assert (outcome.code, outcome.out.strip()) == (0, str(tmp_path / name))
    assert [path.read_bytes()[: len(start)] for path in tmp_path.rglob("*") if path.is_file()] == [start]


def test_a_default_name_never_replaces_a_file(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run-trace.png").write_text("mine")
    assert command("plot", "trace", line.path).out.strip() == "run-trace-2.png"
    assert Path("run-trace.png").read_text() == "mine" and Path("run-trace-2.png").stat().st_size > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trase", 'Did you mean "trace"'),
        ("trace --facet g", "plot trace does not take --facet"),
        ("trace --pars nothing", "no parameter matches"),
        ("trace -o data.csv", "ends in .png, .svg, .pdf"),
        ("trace --ncol 0", "--ncol must be"),
        ("density --prob 95", "cannot hold 95"),
        ("fit --x wieght", 'does not depend on a column "wieght"'),
        ("fit --x x --by x", "x is named twice"),
        ("fit --grid x=0:1:30 --by x --x f", "has 30 values"),
        ("fit --lines 5 --prob 0.5", "in place of intervals"),
        ("fit --grid f=c", 'unknown level "c"'),
        ("fit --type residual", "has no --type"),
        ("check --stat mena", 'Did you mean "mean"'),
        ("check --style bars", "y is continuous"),
        ("check --prob 0.5", "has no intervals"),
        ("check --facet nothing", 'no column "nothing"'),
        ("check --of z", 'no response named "z"'),
        ("basis", "has no term bs()"),
        ("classes", "is not a mixture"),
        ("grid", "was not fitted on a grid"),
        ("fit --size big", "this is not a size"),
        ("fit --size 800x600", "1 to 50 inches"),
        ("pairs --size 1x1", "no room for the panels"),
        ("fit --log z", "no such axis"),
        ("forest --log y", "cannot be logarithmic"),
        ("fit --xlabel a --xlabel b", "given 2 times"),
        ("fit -o numbers.csv", "--format csv"),
        ("funnel", "not a fitted meta-analysis"),
        ("check --type link", "for a left side such as log(y)"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(grouped, tmp_path, arguments, message):
    kind, *options = arguments.split()
    assert_refused(tmp_path, ["plot", kind, grouped.path, *options], message)


def test_an_unknown_keyword_is_refused(line):
    with pytest.raises(InputError, match='Did you mean "probs"'):
        plot("density", line, prob=0.5)


def test_many_rows_and_panels_are_thinned_and_the_figure_says_so():
    rng = np.random.default_rng(2)
    data = {"x": rng.normal(size=60_000), "g": np.arange(60_000) % 70, "y": rng.normal(size=60_000)}
    result = fit(data, "y ~ x + (1 | g)", sampler={"draws": 200})
    figure = plot("fit", result)
    assert len(xy(figure.axes[0], "data")[0]) == 50_000 and "50,000 of 60,000 rows" in caption(figure)
    figure = plot("density", result, effects="group")
    assert len(figure.axes) == 60 and "The first 60 of 70 parameters" in caption(figure)


def test_fit_writes_its_figures_without_pyplot_or_pandas(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "spec.yaml").write_text("data: data.csv\nformula: y ~ x + (1 | g)\n")
    code = "import sys, bayesfit.cli; bayesfit.cli.run(['fit', 'spec.yaml']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stderr.split()
    assert "matplotlib.figure" in loaded and not {"matplotlib.pyplot", "pandas", "scipy.stats"} & set(loaded)
    assert {path.stem for path in tmp_path.glob("runs/spec/plots/*.png")} >= {
        "fit",
        "density",
        "shrinkage",
        "check",
        "trace",
    }


def test_prior_lines_need_no_response():
    priors = {"Intercept": "normal(178, 20)", "b": "lognormal(0, 1)", "sigma": "constant(5)"}
    result = bayesfit.prior_predict(spec_of("y ~ x", priors=priors), data=DATA[["x"]], seed=1)
    assert {path.name for path in result.path.glob("plots/*")} == {"fit.png", "density.png", "check.png"}
    lines = np.array(mark(plot("fit", result).axes[0], "lines").get_segments())
    slopes = (lines[:, -1, 1] - lines[:, 0, 1]) / np.ptp(DATA.x)
    np.testing.assert_allclose(slopes, result.draws().b_x[result.run.thinned(50)])
    x, height = xy(plot("check", result).axes[0], "all simulated")
    assert x[height.argmax()] == pytest.approx(178, abs=10)
