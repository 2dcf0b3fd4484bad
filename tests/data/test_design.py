"""From columns to rows, levels and design matrices."""

import numpy as np
import pandas as pd
import pytest
from support import command, fit, model_of, summary

from bayesfit.errors import InputError

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=24),
        "x": rng.normal(size=24),
        "a": ["p", "q"] * 12,
        "b": list("uuvvww") * 4,
        "n": [10, 2, 2, 1] * 6,
    }
)


def slopes(model):
    return [name.removeprefix("b_") for name in model.parameters.names if name.startswith("b_")]


def from_csv(tmp_path, text, formula, **keys):
    (tmp_path / "d.csv").write_text(text, encoding="utf-8")
    return model_of(tmp_path / "d.csv", formula, **keys)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a * b", "Intercept a[q] b[v] b[w] a[q]:b[v] a[q]:b[w]"),
        ("0 + a + b", "a[p] a[q] b[v] b[w]"),
        ("0 + x + a", "x a[p] a[q]"),
        ("0 + a:b", "a[p]:b[u] a[q]:b[u] a[p]:b[v] a[q]:b[v] a[p]:b[w] a[q]:b[w]"),
        ("a / b", "Intercept a[q] a[p]:b[v] a[q]:b[v] a[p]:b[w] a[q]:b[w]"),
        ("x:a", "Intercept x:a[p] x:a[q]"),
        ("x * a", "Intercept x a[q] x:a[q]"),
        ("factor(n)", "Intercept factor(n)[2] factor(n)[10]"),
        ("poly(x, 2) + scale(n)", "Intercept poly(x,2)[1] poly(x,2)[2] scale(n)"),
        ("poly(x, 2, raw = TRUE)", "Intercept poly(x,2,raw=TRUE)[1] poly(x,2,raw=TRUE)[2]"),
        ('I(x ^ 2) + I(a == "p")', 'Intercept I(x^2) I(a=="p")'),
    ],
)
def test_columns_are_those_of_r(right, names):
    assert slopes(model_of(DATA, f"y ~ {right}")) == names.split()


def test_interaction_columns_match_their_names():
    model = model_of(DATA, "y ~ 0 + a:b:x")
    linear = model.likelihoods[0].predictor.terms[0]
    for column, values in zip(linear.columns, linear.matrix(model.rows).T, strict=True):
        a, b = column.label[2], column.label[7]
        np.testing.assert_array_equal(values, (DATA.a == a) * (DATA.b == b) * DATA.x)


def test_levels_sort_regardless_of_case_unless_declared():
    data = DATA.assign(g=["banana", "Cherry", "apple"] * 8)
    assert slopes(model_of(data, "y ~ g"))[1:] == ["g[banana]", "g[Cherry]"]
    declared = {"factors": {"g": ["Cherry", "banana", "apple"], "n": ["10.0", "2", "1"]}}
    assert slopes(model_of(data, "y ~ g + n", steps=declared))[1:] == ["g[banana]", "g[apple]", "n[2]", "n[1]"]


def test_steps_run_in_order_and_learn_from_the_rows_kept():
    data = pd.DataFrame({"y": [1, 2, np.nan, 4, 5, 9], "x": [0, 1, 2, 3, 8, 100], "unused": np.nan})
    steps = {"filter": "x > 0", "missing": "drop", "head": 3, "derive": {"z": "(x - mean(x)) / sd(x)"}}
    model = model_of(data, "y ~ z", steps=steps)
    assert str(model.counts) == "Rows: 6 read, 1 filtered, 1 dropped, 1 beyond head, 3 used."
    np.testing.assert_allclose(model.rows.numbers("z"), (np.array([1, 3, 8]) - 4) / np.sqrt(13))


def test_gaps_in_two_formulas_leave_one_set_of_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 0), n=DATA.n.mask(DATA.index == 1))
    model = model_of(data, ["y ~ scale(x)", "sigma ~ n"], steps={"missing": "drop"})
    assert len(model.rows) == 22
    assert model.steps.fitted_state.entries["mean(x)"] == pytest.approx(DATA.x[2:].mean())


def test_a_gap_behind_a_derived_column_counts_unless_the_expression_fills_it():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 0))
    with pytest.raises(InputError, match='"x" has no value'):
        model_of(data, "y ~ z", steps={"derive": {"z": "2 * x"}})
    assert len(model_of(data, "y ~ z", steps={"derive": {"z": "ifelse(is_missing(x), mean(x), x)"}}).rows) == 24


def test_new_rows_need_no_column_that_was_only_summarized():
    result = fit(DATA, "y ~ z", steps={"derive": {"z": "x / sd(n)"}})
    expected = result.draws().eval(f"b_Intercept + b_z * {2 / DATA.n.std()}").mean()
    assert result.predict({"x": [2]}, type="mean").pred_mean[0] == pytest.approx(expected)


def test_a_derived_column_may_replace_its_source():
    model = model_of(DATA, "y ~ scale(x)", steps={"derive": {"x": "x - mean(x) + 5"}})
    assert model.steps.fitted_state.entries["mean(x)"] == pytest.approx(5)


def test_a_filter_says_which_rows_it_could_not_judge():
    model = model_of(DATA.assign(n=DATA.n.mask(DATA.index == 3)), "y ~ x", steps={"filter": "n >= 1"})
    assert "line 4" in model.notes[0]


def test_na_and_none_are_never_dropped_silently(tmp_path):
    text = "y,country\n" + "1,NA\n2,None\n4,ZA\n3,NA\n5,None\n9,ZA\n"
    with pytest.raises(InputError, match='If "NA" is a level, list it'):
        from_csv(tmp_path, text, "y ~ country")
    dropped = from_csv(tmp_path, text, "y ~ country", steps={"missing": "drop"})
    assert 'If "NA" is a level' in dropped.notes[0]
    kept = from_csv(tmp_path, text, "y ~ country", steps={"factors": {"country": ["ZA", "NA", "None"]}})
    assert slopes(kept)[1:] == ["country[NA]", "country[None]"]


def test_dates_can_be_filtered_and_used_as_days(tmp_path):
    text = "y,day\n" + "".join(f"{d * d},{d:02}/03/2020\n" for d in range(10, 20))
    model = from_csv(tmp_path, text, "y ~ day", steps={"filter": 'day >= "2020-03-15"'})
    np.testing.assert_array_equal(np.diff(model.rows.numbers("day")), [1] * 4)


def test_a_header_in_another_case_gives_the_same_fit():
    keys = {"formula": "y ~ z + a + (1 | b)", "steps": {"filter": "n > 1", "derive": {"z": "2 * x"}}}
    clean, shouted = fit(DATA, **keys), fit(DATA.rename(columns=str.upper), **keys)
    pd.testing.assert_frame_equal(shouted.draws(), clean.draws())
    pd.testing.assert_frame_equal(clean.predict(DATA.rename(columns=str.upper)), clean.predict(DATA))


def test_case_is_not_guessed_when_it_could_matter():
    with pytest.raises(InputError, match='no column named "dose"'):
        model_of(DATA.assign(Dose=DATA.x, DOSE=DATA.n), "y ~ dose")
    model = model_of(DATA.assign(K=1), "y ~ k * x", nonlinear=True, priors={"k": "normal(0, 1)"})
    assert "k" in model.parameters.names


def test_one_label_in_two_forms_is_never_two_groups(tmp_path):
    model = from_csv(tmp_path, "y,g\n1,K\u00f6ln\n2,Ko\u0308ln\n4,Lund\n", "y ~ (1 | g)")
    assert model.parameters.latents[0].coordinates["g"] == ["K\u00f6ln", "Lund"]
    for slip in ("Lund.", "\uff2cund", "LUND"):
        with pytest.raises(InputError, match="differ only by"):
            from_csv(tmp_path, f"y,g\n1,Lund\n2,{slip}\n4,Oslo\n", "y ~ (1 | g)")


def test_group_ids_keep_their_spelling(tmp_path):
    model = from_csv(tmp_path, "y,id\n1,7\n2,007\n4,90\n3,7\n", "y ~ (1 | id)")
    assert model.parameters.latents[0].coordinates["id"] == ["007", "7", "90"]


def test_nested_groups_are_keyed_by_the_pair():
    pairs = [("1", "11"), ("11", "1"), ("1:1", "2"), ("1", "1:2")] * 2
    data = pd.DataFrame(pairs, columns=["a", "b"]).assign(y=range(8))
    inner = model_of(data, "y ~ (1 | a/b)").parameters.latents[1]
    assert (inner.name, inner.shape) == ("r_a:b", (4, 1))


def test_a_column_beside_a_like_named_level_stays_apart():
    data = DATA.assign(q=["0", "1"] * 12, q1=DATA.x)
    assert slopes(model_of(data, "y ~ q + q1", steps={"factors": {"q": [0, 1]}})) == ["Intercept", "q[1]", "q1"]


def test_an_empty_cell_is_named_unless_it_has_a_prior():
    data = DATA[(DATA.a != "q") | (DATA.b != "w")]
    with pytest.raises(InputError, match=r"no row has a\[q\]:b\[w\]"):
        model_of(data, "y ~ a * b")
    table = summary(fit(data, "y ~ a * b", priors={"b_a[q]:b[w]": "normal(3, 0.5)"}))
    assert tuple(table.loc["b_a[q]:b[w]", ["mean", "sd"]]) == pytest.approx((3, 0.5), abs=0.04)


def test_a_factor_of_too_many_levels_is_refused():
    with pytest.raises(InputError, match="A factor takes up to 1,000 levels"):
        model_of({"y": np.arange(6000.0), "id": [f"p{i}" for i in range(6000)]}, "y ~ id")


def test_awkward_names_and_levels_fit_and_stay_text(tmp_path):
    rng = np.random.default_rng(2)
    levels = ["A+", "A-", "é", "a,b", "a]", "*/ }\n#include x", "a/b"]
    names = ["reject", "target", "b", "N", "sigma", "draw", "Intercept x"]
    data = pd.DataFrame(rng.normal(size=(70, 7)), columns=names).assign(chain=levels * 10, y=rng.normal(size=70))
    formula = "y ~ reject + target + b + N + sigma + draw + `Intercept x` + (1 | chain)"
    result = fit(data.assign(f=data.chain.sample(frac=1, random_state=1).array), formula + " + f", tmp_path / "run")
    columns = set(command("draws", result.path).table.columns)
    assert {f"b_{name}" for name in names} | {f"r_chain[{level},Intercept]" for level in levels} <= columns
    code = "\n".join(line.partition("//")[0] for line in (result.path / "model.stan").read_text().splitlines())
    assert "reject" not in code and "include" not in code
