"""Power by simulation, against the closed form of a t test."""

import numpy as np
import pytest
from scipy import stats
from support import command, spec_of

import bayesfit
from bayesfit import power
from bayesfit.parallel.sizes import designs, read_dimensions
from bayesfit.posterior.new_rows import as_frame, crossed, read_grid

VALUES = {"b_Intercept": 100, "b_arm[b]": 8, "sigma": 10}
QUICK = {"chains": 1, "draws": 2000}


def t_test_power(effect, error, freedom):
    return stats.nct.sf(stats.t.isf(0.025, freedom), freedom, effect / error)


def test_two_arms_have_the_power_and_width_of_a_t_test():
    options = {"grid": "arm=a,b", "repeat": [10, 30], "simulations": 80, "seed": 1, "jobs": 1}
    found = power({"formula": "y ~ arm", "sampler": QUICK}, VALUES, claim=["b_arm[b] > 0", "b_arm[b] > 8"], **options)
    table, n = found.summary(), np.array([10, 30])
    assert list(table.rows) == [20, 60] * 2 and not table.failed.any()
    assert np.all(np.abs(table.power[:2] - t_test_power(8, 10 * np.sqrt(2 / n), 2 * n - 2)) < 3 * table.mcse[:2])
    assert np.all(table.power[2:] < 0.08)
    np.testing.assert_allclose(table.width[:2], 2 * stats.t.isf(0.025, 2 * n - 2) * 10 * np.sqrt(2 / n), rtol=0.05)
    interval = stats.binomtest(round(80 * table.power[0]), 80).proportion_ci(method="wilson")
    assert (table.lower[0], table.upper[0]) == pytest.approx(interval)
    drawn = [line.get_ydata() for axes in found.plot().axes for line in axes.lines if line.get_label() == "power"]
    np.testing.assert_allclose(np.ravel(drawn), table.power)


def test_randomised_groups_are_as_precise_as_their_means(tmp_path):
    (tmp_path / "spec.yaml").write_text("formula: log(y) ~ arm + (1 | id)\nsampler: {chains: 1}")
    (tmp_path / "values.yaml").write_text("b_Intercept: 3\nb_arm[b]: 2\nsigma: 1\nsd_id__Intercept: 0.5")
    arguments = ["--values", tmp_path / "values.yaml", "--grid", "arm=a,b", "--groups", "arm/id=20", "--repeat", "2,8"]
    arguments += ["--claim", "b_arm[b] > 0", "-n", 15, "--jobs", 1, "--seed", 1, "-o", tmp_path / "power.svg"]
    table = command("power", tmp_path / "spec.yaml", *arguments).table
    assert list(table.rows) == [80, 320] and list(table.power) == [1, 1] and (tmp_path / "power.svg").exists()
    errors = np.sqrt(2 * (0.25 + 1 / np.array([2, 8])) / 20)
    np.testing.assert_allclose(table.width, 2 * stats.t.isf(0.025, 38) * errors, rtol=0.12)


def test_a_pilot_is_the_design_and_values_left_out_are_drawn(capsys):
    pilot = {"x": np.linspace(0, 1, 10), "y": np.arange(10.0)}
    spec = spec_of("y ~ x", priors={"b": "normal(0, 1000)"}, sampler=QUICK)
    found = power(spec, {"b_Intercept": 0, "sigma": 1}, claim="b_x > 0", data=pilot, simulations=40, seed=1, jobs=1)
    assert 0.25 < found.summary().power[0] < 0.75 and "average over them: b_x." in capsys.readouterr().err


CHAIN = {"b_m_Intercept": 0, "b_m_x": 1, "sigma_m": 1, "b_y_Intercept": 0, "b_y_m": 2, "sigma_y": 1}


def test_a_mediator_needs_no_column():
    spec, claims = {"formula": ["m ~ x", "y ~ m"], "sampler": QUICK}, ["b_m_x * b_y_m > 1", "b_y_m > 0"]
    table = power(spec, CHAIN, claim=claims, grid="x=-1,1", repeat=100, simulations=3, seed=1, jobs=1).summary()
    assert list(table.power) == [1, 1] and table.width[1] == pytest.approx(2 * 1.96 / np.sqrt(200 * 2), rel=0.15)
    with pytest.raises(bayesfit.InputError, match="every value"):
        power(spec, {name: 1 for name in CHAIN if name != "sigma_m"}, claim=claims, grid="x=-1,1", repeat=100)


def test_a_simulated_response_reaches_others_through_transforms_and_derived_columns():
    rng = np.random.default_rng(0)
    pilot = {"x": rng.normal(size=100), "m": rng.lognormal(size=100), "y": rng.normal(size=100)}
    spec = spec_of(["log(m) ~ x", "y ~ root"], steps={"derive": {"root": "sqrt(m)"}}, sampler=QUICK)
    names = bayesfit.check(spec, data=pilot).model.parameters.names
    values = dict.fromkeys(names, 1) | {"b_y_root": 2, "sigma_y": 0.01}
    rows = bayesfit.simulate(spec, values, data=pilot, seed=1)
    np.testing.assert_allclose(rows.y, 1 + 2 * np.exp(rows["log(m)"] / 2), atol=0.05)
    assert (
        power(spec, values, claim="b_y_root > 1.9", data=pilot, simulations=2, seed=1, jobs=1).summary().power[0] == 1
    )


def test_groups_are_crossed_nested_or_copied_from_the_rows():
    def rows(grid, groups, repeat=1):
        return as_frame(next(designs(crossed(read_grid(grid)), read_dimensions(groups, repeat)))[1])

    crossing = rows("t=0,1", "id=3")
    assert list(zip(crossing["id"], crossing["t"], strict=True)) == [(i, t) for i in (1, 2, 3) for t in (0, 1)]
    nested = rows("arm=a,b", {"arm/school": 2, "school/pupil": [3]}, 2)
    assert (
        len(set(zip(nested["arm"], nested["school"], nested["pupil"], strict=True))) == 12 == len(set(nested["pupil"]))
    )
    assert np.bincount(nested["school"]).tolist() == [0, 6, 6, 6, 6]
    assert rows(["t=0,1", "id=p,q"], "id=5")["id"].tolist() == np.repeat(range(1, 6), 2).tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"claim": "b_arm[b]"}, "not a claim"),
        ({"claim": "b_arm[b] != 0"}, "continuous quantities"),
        ({"claim": "b_ram > 0"}, "b_ram"),
        ({"repeat": "10,x"}, "whole numbers"),
        ({"repeat": 10**6}, "2,000,000 rows"),
        ({"groups": "id"}, "numbers of groups"),
        ({"groups": "id=4"}, 'does not depend on a column "id"'),
        ({"groups": "ram/id=4"}, 'no column named "ram"'),
        ({"groups": ["id=4", "id=5"]}, "given twice"),
        ({"prob": 95}, "between 0 and 1"),
        ({"values": {"sigma": 1}}, "no default prior"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(bayesfit.InputError, match=words):
        power(
            {"formula": "y ~ arm"}, **{"values": VALUES, "claim": "sigma > 0", "grid": "arm=a,b", "repeat": 5} | options
        )
