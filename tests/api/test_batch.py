"""Many fits by spec, group and setting."""

import io
import json
import multiprocessing
import re

import numpy as np
import pandas as pd
import psutil
import pytest
from support import command, spec_of

import bayesfit
from bayesfit.api import specs
from bayesfit.api.batch_folder import run_name
from bayesfit.engines.interface import Reporter

LABELS = ["../up", "a/b", "A", "a", "=1+1", "é", "con", ".", "x" * 300]
SPEC = "data: rows.csv\nformula: y ~ 1\npriors: {Intercept: 'normal(0, 10)', sigma: constant(1)}\n"


def rows(labels, each=5):
    noise = np.random.default_rng(1).standard_normal(len(labels) * each)
    return pd.DataFrame({"site": np.repeat(labels, each), "y": np.repeat(np.arange(len(labels)), each) + noise})


def table(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


def identities(folder):
    return {path.parent.name: json.loads(path.read_text())["id"] for path in folder.glob("runs/*/run.json")}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.yaml").write_text(SPEC)
    rows(["p", "q", "r"]).to_csv("rows.csv", index=False)
    return tmp_path


def test_every_group_and_setting_has_its_own_posterior_and_a_safe_folder(here, monkeypatch):
    data, reads, read = rows(LABELS), [], specs.read_bytes
    data.to_csv("rows.csv", index=False)
    monkeypatch.setattr(specs, "read_bytes", lambda path: reads.append(path) or read(path))
    vary = {"priors.Intercept": ["normal(0, 10)", "normal(0, 0.5)"]}
    found = bayesfit.batch("m.yaml", by="site", vary=vary, settings={"data.na": []}, seed=1, pars="Intercept", jobs=1)
    assert found.exit_code == 0 and len(reads) == 1 and len(found.summary) == 2 * len(LABELS)
    for row in found.summary.to_dict("records"):
        y = data.y[data.site == row["site"]]
        precision = len(y) + (4 if "0.5" in row["priors.Intercept"] else 0.01)
        assert row["mean"] == pytest.approx(y.sum() / precision, abs=0.05)
        assert row["sd"] == pytest.approx(precision**-0.5, rel=0.1)
    assert sorted(path.name for path in here.iterdir()) == ["m.yaml", "rows.csv", "runs"]
    assert sorted(identities(found.path)) == sorted(found.fits.run)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,140}", name) for name in found.fits.run)
    assert "'=1+1" in (found.path / "summary.csv").read_text()
    assert (found.path / "forest.png").read_bytes().startswith(b"\x89PNG")
    # Each run stands alone.
    run = found.path / "runs" / found.summary.run[3]
    again = bayesfit.fit(run / "spec.yaml", here / "again", plots=False)
    assert again.summary()["mean"][0] == bayesfit.load(run).summary()["mean"][0] == found.summary["mean"][3]


def test_names_differ_wherever_their_parts_do():
    parts = [("a", "b"), ("a_b",), ("a", "B"), ("a", "b "), ("a-b",), ("é",), ("e",), ("e\u0301",), ("",), ("nul",)]
    names = [run_name(each) for each in parts]
    assert len(set(names)) == len(parts) and names[0] == "a_b" and "nul" not in names


def test_a_failed_fit_is_listed_and_the_rest_go_on(here):
    (here / "n.yaml").write_text("data: rows.csv\nfamily: lognormal\nformula: y ~ 1\n")
    pd.DataFrame({"site": np.repeat(["bad", "good"], 6), "y": [-1, *range(1, 12)]}).to_csv("rows.csv", index=False)
    found = command("batch", "m.yaml", "n.yaml", "--by", "site", "--no-plots", "--jobs", 1, "--seed", 1, "-o", "out")
    assert found.code == 3 and "Failed for n, bad:" in found.err and "line 2 of rows.csv" in found.err
    assert set(table(found.out).run) == {"m_bad", "m_good", "n_good"}
    fits = pd.read_csv("out/fits.csv").set_index("run")
    assert fits.status.to_dict() == {"m_bad": "ok", "m_good": "ok", "n_bad": "failed", "n_good": "ok"}
    assert "lognormal takes" in fits.cause["n_bad"]


def test_untrustworthy_fits_are_marked_and_a_spec_that_fails_everywhere_is_bad_input(here):
    found = command("batch", "m.yaml", "--vary", "sampler.draws=10", "--vary", "sampler.draws=500", "--jobs", 1)
    assert found.code == 3 and "Do not trust the fits for 10." in found.err
    assert table(found.out).groupby("sampler.draws").status.first().to_dict() == {10: "untrustworthy", 500: "ok"}
    earlier = {path: path.read_bytes() for path in here.glob("runs/m-batch/*.*")}
    found = command("batch", "m.yaml", "--by", "site", "--set", "formula=y ~ wrong", "--jobs", 1)
    assert (found.code, found.out) == (2, "") and found.err.count('no column named "wrong"') == 1
    assert len(earlier) == 4 and all(path.read_bytes() == content for path, content in earlier.items())
    assert "earlier tables" in found.err


def test_results_depend_on_neither_workers_nor_interruptions_nor_other_groups(here):
    data, options = rows([f"s{i}" for i in range(12)]), {"by": "site", "plots": False}
    data.to_csv("rows.csv", index=False)

    def interrupt(label, share):
        if share > 0.3:
            raise KeyboardInterrupt

    def kill(label, share):
        if label.startswith("Fitted 8 "):
            psutil.Process(multiprocessing.active_children()[0].pid).kill()

    with pytest.raises(KeyboardInterrupt):
        bayesfit.batch("m.yaml", output="a", jobs=1, reporter=Reporter(progress=interrupt), **options)
    before = identities(here / "a")
    assert 4 <= len(before) < 12 and not multiprocessing.active_children()
    resumed = bayesfit.batch("m.yaml", output="a", jobs=1, reporter=Reporter(progress=kill), **options)
    assert before.items() <= identities(here / "a").items() and resumed.exit_code == 0
    assert not list(here.glob("a/runs/.*"))
    seed = json.loads((here / "a/batch.json").read_text())["seed"]
    fewer = bayesfit.batch("m.yaml", output="b", data=data[5:], seed=seed, jobs=2, **options)
    pd.testing.assert_frame_equal(resumed.summary[2:].reset_index(drop=True), fewer.summary, check_exact=True)
    assert len({bayesfit.load(path).run.seed for path in here.glob("a/runs/*")}) == 12

    before, data.loc[0, "y"] = identities(here / "a"), 7.0
    data.to_csv("rows.csv", index=False)
    bayesfit.batch("m.yaml", output="a", jobs=1, **options)
    assert {name for name, _ in identities(here / "a").items() - before.items()} == {"m_s0"}


def test_the_filter_sees_the_file_and_the_other_steps_each_group(here):
    data = {"a": [1, 1, 1, 1, 2, 2, 2, 2, 3], "x": [1, 2, 3, 9, 5, 6, 8, 9, -90], "y": [0.0] * 9}
    steps = {"filter": "x > mean(x)", "head": 3, "derive": {"c": "x - mean(x)", "half": "a / 2"}}
    spec = spec_of(
        "y ~ c", steps=steps, priors={"Intercept": "normal(0, 1)", "b": "normal(0, 1)", "sigma": "constant(1)"}
    )
    found = bayesfit.batch(spec, by="half", data=data, plots=False, jobs=1)
    assert found.fits.half.tolist() == ["0.5", "1"]
    centred = [bayesfit.load(found.path / "runs" / run).run.model.rows.numbers("c") for run in found.fits.run]
    np.testing.assert_allclose(centred, [[-1, 0, 1], [-4 / 3, -1 / 3, 5 / 3]])


def test_files_of_the_users_are_never_lost(here):
    (here / "out").mkdir()
    (here / "out/summary.csv").write_text("mine")
    arguments = ("batch", "m.yaml", "--by", "site", "--no-plots", "--jobs", 1, "-o", "out")
    found = command(*arguments)
    assert found.code == 2 and "summary.csv" in found.err
    (here / "out/summary.csv").rename(here / "out/notes.txt")
    assert command(*arguments).code == 0
    (here / "out/summary.csv").write_text("edited")
    (here / "out/runs/m_p/run.json").write_text("mine")
    found = command(*arguments)
    assert found.code == 3 and "Reused 2 runs" in found.err and "Failed for p:" in found.err
    texts = [(here / "out" / name).read_text() for name in ("notes.txt", "summary.yours.csv", "runs/m_p/run.json")]
    assert texts == ["mine", "edited", "mine"]
    assert not (here / "out/fits.yours.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--by", "sight"], 'Did you mean "site"'),
        (["--by", "site", "--data", "gaps.csv"], "has no value on line 3"),
        (["--vary", "priors"], "KEY=VALUE"),
        (["--vary", "prior.b=normal(0, 1)"], 'Did you mean "priors"'),
        (["--vary", "sampler.draws=5", "--vary", "sampler.draws=5"], "given twice"),
        ([word for key in "abcdefghijklmn" for v in "12" for word in ("--vary", f"{key}={v}")], "16,384 models"),
        (["./m.yaml"], "named twice"),
        (["-o", "rows.csv"], "is a file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(here, arguments, words):
    (here / "gaps.csv").write_text("site,y\na,1\n,2\n")
    found = command("batch", "m.yaml", *arguments)
    assert found.code == 2 and words in found.err
    assert not (here / "runs").exists()
