"""Predictions against the stored draws worked out by hand."""

import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import command, fit

import bayesfit
from bayesfit.posterior import chunks, netcdf

ODD = ["A+", "A-", "é", "a,b", "a]", "=1+1"]
RNG = np.random.default_rng(1)
N = 120
DATA = pd.DataFrame({"x": RNG.uniform(1, 9, N), "z": RNG.normal(3, 2, N), "w": RNG.uniform(10, 30, N)})
DATA["f"] = RNG.choice(["lo", "hi"], N, p=[0.7, 0.3])
DATA["g"] = np.resize(ODD, N)
DATA["n"] = RNG.integers(5, 30, N)
DATA["y"] = DATA.x + (DATA.f == "hi") + np.resize([-3, -2, 0, 1, 2, 3], N) + RNG.normal(size=N)
DATA["k"] = RNG.binomial(DATA.n, special.expit(0.3 * DATA.x - 1))
DATA["rating"] = pd.cut(DATA.x + RNG.logistic(size=N), [-99, 3, 6, 99], labels=["bad", "fair", "good"]).astype(str)


@pytest.fixture(scope="module")
def grouped():
    return fit(DATA, "y ~ x + f + (1 | g)")


@pytest.fixture(scope="module")
def learned():
    return fit(DATA, "y ~ poly(x, 2) + scale(z) + w_s", steps={"derive": {"w_s": "(w - mean(w)) / sd(w)"}})


@pytest.fixture(scope="module")
def binomial():
    return fit(DATA, "k | trials(n) ~ x + offset(log(w / 20))", family="binomial")


def matrix(result, new=None, **options):
    """Shape (rows, draws)."""
    return result.predict_draws(new, **options).pivot(index="row", columns="draw", values="pred").to_numpy()


def test_mean_and_intervals_are_those_of_the_draws(grouped):
    d = grouped.draws()
    mu = (d.b_Intercept + 4 * d.b_x + d["b_f[lo]"] + d["r_g[a,b,Intercept]"]).to_numpy()
    new = {"x": [4], "f": ["lo"], "g": ["a,b"]}
    found = grouped.predict(new, type="mean", probs=[0.5, 0.9], point="median")
    assert list(found.prob) == [0.5, 0.9]
    np.testing.assert_allclose(
        found[["pred_mean", "pred_median", "pred_sd"]], [[mu.mean(), np.median(mu), mu.std(ddof=1)]] * 2
    )
    np.testing.assert_allclose(found[["pred_lower", "pred_upper"]], np.quantile(mu, [[0.25, 0.75], [0.05, 0.95]]))
    noise = (matrix(grouped, new)[0] - mu) / d.sigma
    assert stats.kstest(noise, "norm").pvalue > 0.01
    narrowest = grouped.predict(new, type="mean", probs=0.9, interval="hdi")
    assert (narrowest.pred_upper - narrowest.pred_lower)[0] <= (found.pred_upper - found.pred_lower)[1]


def test_one_new_row_uses_what_the_fit_learned(learned):
    fitted = learned.predict(type="mean")
    alone = bayesfit.load(learned.path).predict(DATA.loc[[17], ["x", "z", "w"]], type="mean")
    np.testing.assert_allclose(alone.iloc[0, -4:], fitted.iloc[17, -4:].astype(float))
    standing_in = {"x": [DATA.x[17]], "z": [DATA.z[17]], "w_s": [(DATA.w[17] - DATA.w.mean()) / DATA.w.std()]}
    assert learned.predict(standing_in, type="mean").pred_mean[0] == pytest.approx(alone.pred_mean[17])


def test_grids_of_raw_and_derived_columns_agree(learned):
    raw = learned.predict(grid={"w": [DATA.w.mean(), DATA.w.mean() + DATA.w.std()]}, type="mean")
    derived = learned.predict(grid="w_s=0,1", type="mean")
    np.testing.assert_allclose(raw.pred_mean, derived.pred_mean)
    np.testing.assert_allclose(raw[["x", "z"]], [DATA[["x", "z"]].mean()] * 2)
    assert "w" not in derived


def test_a_grid_crosses_its_columns_and_leaves_out_unnamed_groups(grouped):
    outcome = command("predict", grouped.path, "--grid", "x=0:0.3:4", "--grid", "f", "--type", "mean")
    found, d = outcome.table, grouped.draws().mean()
    assert list(found.x) == [0, 0.1, 0.2, 0.3] * 2 and list(found.f) == ["hi"] * 4 + ["lo"] * 4
    np.testing.assert_allclose(found.pred_mean, d.b_Intercept + d.b_x * found.x + d["b_f[lo]"] * (found.f == "lo"))
    assert "g" not in found and "names no g" in outcome.err
    held = grouped.predict(grid=['g="a,b",A+'], type="mean")
    assert list(held.g) == ["a,b", "A+"] and set(held.f) == {"lo"}


def test_groups_can_be_left_out(grouped):
    d = grouped.draws().mean()
    gap = grouped.predict(type="mean").pred_mean - grouped.predict(type="mean", groups="none").pred_mean
    np.testing.assert_allclose(gap, [d[f"r_g[{level},Intercept]"] for level in DATA.g])
    assert grouped.predict(type="mean", groups="g").equals(grouped.predict(type="mean"))
    assert len(grouped.predict({"x": [1], "f": ["hi"]}, groups="none")) == 1


def test_an_unseen_group_has_one_deviation_across_rows_and_chunks(grouped, capsys):
    new = {"x": [0] * 150, "f": ["hi"] * 150, "g": ["new", "other"] * 75}
    found, d = matrix(grouped, new, type="mean"), grouped.draws()
    assert '"new", "other"' in capsys.readouterr().err
    np.testing.assert_array_equal(found, np.tile(found[:2], (75, 1)))
    first, second = (found[:2] - d.b_Intercept.to_numpy()) / d.sd_g__Intercept.to_numpy()
    assert stats.kstest(first, "norm").pvalue > 0.01 and abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_odd_labels_are_unchanged(grouped):
    assert list(grouped.predict().g) == list(DATA.g)
    assert list(pd.read_json(io.StringIO(command("predict", grouped.path, "--format", "json").out)).g) == list(DATA.g)
    assert list(command("predict", grouped.path).table.g[:6]) == [*ODD[:5], "'=1+1"]


@pytest.mark.parametrize(
    ("ids", "asked", "meant"),
    [(["3", "7", "40"], "7.0", "7"), (["007", "7", "40"], "007", "007"), (["007", "7", "40"], "7", "7")],
)
def test_groups_are_matched_by_label(ids, asked, meant, tmp_path):
    rng = np.random.default_rng(0)
    result = fit({"id": ids * 10, "y": np.resize([0, 10, 20], 30) + rng.normal(size=30)}, "y ~ (1 | id)")
    (tmp_path / "new.csv").write_text(f"id\n{asked}\n")
    outcome, d = command("predict", result.path, tmp_path / "new.csv", "--type", "mean"), result.draws().mean()
    assert outcome.table.pred_mean[0] == pytest.approx(d.b_Intercept + d[f"r_id[{meant},Intercept]"])
    assert "New in" not in outcome.err


def test_trials_and_offsets_come_from_the_new_rows(binomial):
    d, new = binomial.draws(), {"x": [2, 2], "w": [20, 60], "n": [1, 1000]}
    link = (d.b_Intercept + 2 * d.b_x).to_numpy() + np.log([[1], [3]])
    np.testing.assert_allclose(matrix(binomial, new, type="link"), link)
    np.testing.assert_allclose(matrix(binomial, new, type="mean"), special.expit(link) * [[1], [1000]])
    np.testing.assert_allclose(matrix(binomial, {"x": [2], "w": [20]}, of="mu"), special.expit(link[:1]))
    assert set(matrix(binomial, new)[0]) == {0, 1}
    for absent in ("n", "w"):
        with pytest.raises(bayesfit.InputError, match=f'no column named "{absent}"'):
            binomial.predict({name: values for name, values in new.items() if name != absent})


def test_residuals(grouped):
    np.testing.assert_allclose(
        grouped.predict(type="residual").pred_mean, DATA.y - grouped.predict(type="mean").pred_mean
    )


def test_a_probability_for_each_category():
    result = fit(DATA, "rating ~ x", family="cumulative", steps={"factors": {"rating": ["bad", "fair", "good"]}})
    d, found = result.draws(), result.predict({"x": [5]})
    below = [special.expit(d[f"b_Intercept[{k}]"] - 5 * d.b_x).mean() for k in (1, 2)]
    assert list(found.category) == ["bad", "fair", "good"]
    np.testing.assert_allclose(found.pred_mean, np.diff([0, *below, 1]))
    shares = result.predict_draws({"x": [5]}).pred.value_counts(normalize=True)
    np.testing.assert_allclose(shares[found.category], found.pred_mean, atol=0.03)


def test_class_probabilities_follow_bayes_rule():
    rng = np.random.default_rng(0)
    result = fit({"y": np.r_[rng.normal(0, 1, 60), rng.normal(5, 1, 40)]}, "y ~ 1", mixture={"a": {}, "b": {}})
    d = result.draws()
    a, b = (d[f"theta[{c}]"] * stats.norm.pdf(2.5, d[f"b_{c}_Intercept"], d[f"sigma_{c}"]) for c in "ab")
    found = result.predict({"y": [2.5]}, type="class")
    assert list(found["class"]) == ["a", "b"] and found.pred_mean[0] == pytest.approx((a / (a + b)).mean())
    assert result.predict({"id": [1]}, type="class").pred_mean[0] == pytest.approx(d["theta[a]"].mean())


def test_several_responses_and_a_parameter_with_a_formula():
    result = fit(DATA, ["y ~ z", "z ~ w", "sigma_y ~ x"])
    d, found = result.draws(), result.predict(grid=["x=2", "w=10"], type="mean")
    assert list(found.of) == ["y", "z"] and "z" not in found
    assert found.pred_mean[1] == pytest.approx((d.b_z_Intercept + 10 * d.b_z_w).mean())
    sigma = result.predict(grid="x=2", of="sigma_y").pred_mean[0]
    assert sigma == pytest.approx(np.exp(d.b_sigma_y_Intercept + 2 * d.b_sigma_y_x).mean())


def test_a_truncated_response_is_honoured():
    y = stats.truncnorm.rvs(0.5, np.inf, size=200, random_state=1)
    priors = {"Intercept": "normal(0, 0.3)", "sigma": "normal(1, 0.2)"}
    result = fit({"y": y}, "y | trunc(lb = 0.5) ~ 1", priors=priors)
    d = result.draws()
    exact = stats.truncnorm.mean((0.5 - d.b_Intercept[:5]) / d.sigma[:5], np.inf, d.b_Intercept[:5], d.sigma[:5])
    np.testing.assert_allclose(matrix(result, {"id": [1]}, type="mean")[0, :5], exact, rtol=1e-5)
    drawn = matrix(result, {"id": [1]})
    assert drawn.min() >= 0.5 and drawn.mean() == pytest.approx(y.mean(), abs=0.05)


def test_dates_are_read_as_in_the_fit(tmp_path):
    rng = np.random.default_rng(0)
    days = [f"{day:02}/01/2020" for day in range(1, 13)]
    pd.DataFrame({"day": days, "y": np.arange(12) + rng.normal(0, 0.1, 12)}).to_csv(tmp_path / "d.csv", index=False)
    result = fit(tmp_path / "d.csv", "y ~ day", steps={"dates": "dmy"})
    (tmp_path / "new.csv").write_text("day\n01/02/2020\n")
    assert result.predict(tmp_path / "new.csv").pred_mean[0] == pytest.approx(31, abs=1)
    other = result.predict(tmp_path / "new.csv", settings=["data.dates=mdy"])
    assert other.pred_mean[0] == pytest.approx(1, abs=0.3)
    grid = result.predict(grid="day=2020-01-01:2020-01-11:3")
    assert list(grid.day) == ["2020-01-01", "2020-01-06", "2020-01-11"]
    np.testing.assert_allclose(grid.pred_mean, [0, 5, 10], atol=0.3)
    with pytest.raises(bayesfit.InputError, match="a date"):
        result.predict({"day": [3]})


def test_predictions_follow_the_seed_and_not_the_cores(grouped, monkeypatch):
    first = grouped.predict()
    monkeypatch.setattr(chunks, "available_cores", lambda: 5)
    assert grouped.predict().equals(first) and not grouped.predict(seed=99).equals(first)
    np.testing.assert_allclose(matrix(grouped).mean(axis=1), first.pred_mean)


def test_a_column_named_like_a_result_steps_aside(grouped):
    found = grouped.predict({"x": [1], "f": ["hi"], "g": ["A+"], "pred_mean": [-99]})
    assert found.pred_mean_given[0] == -99 and found.pred_mean[0] > -10


def test_many_groups_are_read_lazily_and_rows_keep_their_order(monkeypatch):
    rng = np.random.default_rng(2)
    g, x = rng.integers(2000, size=12_000), rng.normal(size=12_000)
    y = x + rng.normal(size=2000)[g] + rng.normal(size=12_000)
    result = fit({"g": g, "x": x, "y": y}, "y ~ x + (1 | g)", sampler={"draws": 500})
    held = result.draws()
    for module in (netcdf, chunks):
        monkeypatch.setattr(module, "HELD_CELLS", 2**18)
    monkeypatch.setattr(chunks, "available_cores", lambda: 2)
    monkeypatch.setattr("bayesfit.posterior.select.FRAME_CELLS", 2**20)
    lazy = bayesfit.load(result.path)
    assert isinstance(lazy.run.values["r_g"], netcdf.StoredArray) and lazy.draws().equals(held)
    tracemalloc.start()
    found, elpd = lazy.predict(type="mean"), bayesfit.compare(lazy, table="rows").elpd
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 12_000 / 3
    means = held.mean()
    np.testing.assert_allclose(
        found.pred_mean, means.b_Intercept + means.b_x * x + means[[f"r_g[{i},Intercept]" for i in g]]
    )
    assert np.corrcoef(elpd, -((y - found.pred_mean) ** 2))[0, 1] > 0.95


def test_a_pipeline_reads_standard_input_and_stops_quietly(grouped):
    arguments = [sys.executable, "-m", "bayesfit", "predict", str(grouped.path), "-", "--draws"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"x;f;g\n" + b"1,5;hi;A+\n" * 100)
        process.stdin.close()
        assert process.stdout.readline() == b"x,f,g,row,draw,pred\n"
        process.stdout.close()
        assert process.stderr.read() == b"Scale: a new observation of y.\n" and process.wait() == 0


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("x,f,g\n1,mid,A+", [], 'unknown level "mid" on line 2'),
        ("x,f,g\n,hi,A+", [], 'column "x" has no value on line 2'),
        ("x,f,g\nten,hi,A+", [], '"ten" where a number is needed'),
        ("xx,f,g\n1,hi,A+", [], 'no column named "x"'),
        ("x,f\n1,hi", [], "--groups none"),
        ("x,f,g", [], "no rows"),
        ("x,f,g\n1,hi,A+", ["--type", "residual"], "a residual needs y"),
        ("x,f,g\n1,hi,A+", ["--grid", "x"], "not from both"),
        ("x,f,g\n1,hi,A+", ["--set", "priors.b=normal(0, 1)"], "only the way that the file is read"),
        (None, ["--grid", "z=1"], 'does not depend on a column "z"'),
        (None, ["--grid", "x=0:1:0.1"], "not a step"),
        (None, ["--grid", "x=1,,2"], "a value is missing"),
        (None, ["--grid", "x=1", "--grid", "x=2"], "given twice"),
        (None, ["--grid", "x=0:1:9999999", "--grid", "g"], "the grid has 59,999,994 rows"),
        (None, ["--grid", "x", "--groups", "all"], "the grid names no g"),
        (None, ["--groups", "h"], 'by the name "h"'),
        (None, ["--of", "sgima"], 'Did you mean "sigma"'),
        (None, ["--type", "class"], "no classes"),
        (None, ["--prob", "95"], "such as 0.89"),
    ],
)
def test_bad_requests_are_refused(grouped, tmp_path, rows, options, message):
    (tmp_path / "new.csv").write_text(f"{rows}\n")
    outcome = command("predict", grouped.path, *[tmp_path / "new.csv"] * bool(rows), *options)
    assert outcome.code == 2 and message in outcome.err and not outcome.out


@pytest.mark.parametrize("term", ["center(x, by = g)", "mean(x, by = g)"])
def test_a_column_that_only_groups_rows_may_mix_numbers_and_text(term):
    rng = np.random.default_rng(0)
    data = {"g": np.resize(["007", "7", "é", "a,b"], 40), "x": rng.normal(size=40), "y": rng.normal(size=40)}
    result = fit(data, f"y ~ {term}")
    np.testing.assert_allclose(result.predict(data, type="mean").pred_mean, result.predict(type="mean").pred_mean)
