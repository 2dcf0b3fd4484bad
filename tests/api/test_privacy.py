"""No file that bayesfit writes, and no task that it sends, holds a cell that the model does not use."""

import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, command

import bayesfit
from bayesfit.parallel import workers
from bayesfit.posterior.source import with_columns

MARK, NUMBER = "zqmark", 987654.25
SPEC = f"""\
data:
  path: {{file}}
  filter: consent == "yes {MARK}" and email != "{MARK}1@example.org" and name != "nobody"
  missing: drop
  head: 36
  derive:
    x_s: scale(x)
    richest: income / max(income)
    is_first: name == "{MARK} 0"
    is_old: ifelse(age > 40, "old", "young")
  factors:
    sex: [m {MARK}, f {MARK}]
formula: y ~ x_s + arm + (1 | person)
priors: {{{{sigma: "normal(0, 2 * sd(age))"}}}}
sampler: {{{{seed: 1, draws: 500}}}}
"""


def people():
    """Every unused text holds MARK, and every unused number is NUMBER or, for `age`, feeds a prior."""
    rng, row = np.random.default_rng(0), np.arange(48)
    withheld, incomplete = row % 8 == 5, row == 2
    unused = withheld | incomplete | (row == 1) | (row > 43)
    frame = {
        "name": [f"{MARK} {i}" for i in row],
        "email": [f"{MARK}{i}@example.org" for i in row],
        "consent": np.where(withheld, f"no {MARK}", f"yes {MARK}"),
        "sex": np.where(row % 2, f"f {MARK}", f"m {MARK}"),
        "income": NUMBER,
        "savings": "987,654",  # which cannot be read without data.decimal
        "age": 20 + row,
        "person": pd.Categorical([f"{MARK} p{i}" if unused[i] else f"p{i % 6}" for i in row]),
        "arm": np.where(unused, f"{MARK} arm", np.where(row % 3, "a", "b")),
        "x": np.where(unused, NUMBER, rng.normal(size=48)),
        "y": np.where(incomplete, np.nan, np.where(unused, NUMBER, rng.normal(size=48))),
    }
    return pd.DataFrame(frame)


def marks(content):
    traces = (MARK.encode(), MARK.encode("utf-16-le"), b"987654", b"987,654", struct.pack("<d", NUMBER))
    return [trace for trace in traces if trace in content]


def marked_files(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [path.as_posix() for path in files if marks(path.read_bytes())]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people().to_csv("people.csv", index=False)
    people().to_parquet("people.parquet")
    for kind in ("csv", "parquet"):
        Path(f"{kind}.yaml").write_text(SPEC.format(file=f"people.{kind}"), encoding="utf-8")
    return tmp_path


def succeeds(*arguments):
    outcome = command(*arguments)
    assert outcome.code in (0, 3), outcome.err
    return outcome


def test_no_file_of_a_run_report_or_export_holds_an_unused_cell(home):
    succeeds("fit", "csv.yaml", "-o", "out/csv")
    succeeds("fit", "parquet.yaml", "-o", "out/parquet", "--no-plots")
    succeeds("prior-predict", "csv.yaml", "-o", "out/prior", "--no-plots")
    succeeds("compare", "out/parquet", "--save-log-lik")
    succeeds("stan", "csv.yaml", "--export", "out/export")
    succeeds("plot", "check", "out/csv", "-o", "out/check.svg")
    succeeds("init", "people.csv", "-o", "out/first.yaml", "--response", "age")
    in_memory = bayesfit.fit("csv.yaml", "out/frame", data=people(), plots=False)
    bayesfit.write_report(in_memory, "out/report.html")
    assert marked_files("out") == []
    assert list(pd.read_parquet("out/csv/data.parquet").filter(regex=r"^[^.]")) == ["person", "arm", "x", "y"]
    assert len(succeeds("predict", "out/csv").table) == 36


def test_a_batch_holds_no_unused_cell_even_of_fits_that_fail_or_are_replaced(home):
    shared = ["batch", "csv.yaml", "-o", "out/batch", "--no-plots", "--jobs", 1, "--vary", "formula=y ~ x"]
    succeeds(*shared, "--set", "data.keep=[name]")
    assert marked_files("out/batch")
    found = succeeds(*shared, "--vary", "formula=y ~ log(name)")
    assert MARK in found.err and "kept in" in found.err
    assert marked_files("out/batch") == [] and marked_files("out/.previous")


class FarPool:
    """Runs each task here, and keeps what a scheduler would have been sent."""

    lost = ()

    def __init__(self):
        self.payloads = []

    def room(self):
        return 1

    def submit(self, payload):
        self.payloads.append(payload)
        function, task = pickle.loads(payload)
        (future := workers.Future()).set_result(function(task))
        return future

    def result(self, future):
        return future.result()

    def close(self):
        pass


def test_far_workers_get_no_unused_cell_and_write_the_same_runs(home, monkeypatch):
    local = bayesfit.batch("parquet.yaml", output="local", jobs=1, plots=False)
    monkeypatch.setattr(workers.Workers, "_pool", lambda self, pool=FarPool(): pool)
    far = bayesfit.batch("parquet.yaml", output="far", scheduler="far", plots=False)
    ours, theirs = (bayesfit.load(each.path / "runs/parquet").run.record for each in (local, far))
    del ours["encoders"]["sd(age)"]  # the prior went as a number
    assert {key for key in ours if ours[key] != theirs[key]} <= {"id", "seconds", "sampling", "files"}
    pd.testing.assert_frame_equal(local.summary, far.summary)
    run = bayesfit.fit("csv.yaml", plots=False)
    bayesfit.compare(run, kfold=2, scheduler="far")
    bayesfit.calibrate("csv.yaml", 2, scheduler="far", seed=1)
    sent = workers.Workers()._pool().payloads
    assert len(sent) == 5 and list(map(marks, sent)) == [[]] * 5


def test_kept_columns_are_stored_and_a_derived_one_without_its_source(home):
    run = bayesfit.fit("csv.yaml", settings={"data.keep": ["sex", "is_old"]}, plots=False).path
    Path("people.csv").unlink()
    rows = succeeds("predict", run).table
    assert list(rows)[:6] == ["person", "arm", "x", "y", "sex", "is_old"] and set(rows.is_old) == {"old", "young"}
    succeeds("plot", "check", run, "--by", "sex")


def test_other_columns_come_from_the_source_while_it_is_unchanged(home, monkeypatch):
    succeeds("fit", "csv.yaml", "--no-plots")
    rows = succeeds("predict", "runs/csv").table
    np.testing.assert_allclose(rows.x, people().set_index("name").x[rows["name"]])
    succeeds("plot", "check", "runs/csv", "--by", "is_old")
    assert "data.keep: [is_first]" in command("plot", "check", "runs/csv", "--by", "is_first").err
    assert 'Did you mean "sex"' in command("plot", "check", "runs/csv", "--by", "sx").err

    shutil.copytree("runs/csv", "moved")
    assert "name" in succeeds("predict", "moved").table
    monkeypatch.chdir("runs")
    assert "name" in succeeds("predict", "csv").table

    people().iloc[::-1].to_csv(home / "people.csv", index=False)
    assert "name" not in succeeds("predict", "csv").table
    refused = command("plot", "check", "csv", "--by", "sex")
    assert refused.code == 2 and "data.keep: [sex]" in refused.err


def test_a_column_that_is_derived_again_sees_what_it_saw_in_the_fit(home):
    data = {"path": "people.csv", "head": 20, "derive": {"twice": "2 * age", "age": "log(age)", "less": "age - 1"}}
    bayesfit.fit({"data": data, "formula": "age ~ 1"}, "run", plots=False)
    rows = with_columns(bayesfit.load("run").run, ["twice", "less"], "--by").model.rows
    np.testing.assert_allclose(rows.numbers("twice"), 2 * people().age[:20])
    np.testing.assert_allclose(rows.numbers("less"), np.log(people().age[:20]) - 1)


def test_a_reused_run_finds_its_columns_in_the_data_at_hand(home):
    for _ in range(2):
        run = bayesfit.fit("csv.yaml", "frame", data=people(), plots=False)
    assert "name" in run.predict()
    succeeds("fit", "csv.yaml", "--no-plots")
    Path("people.csv").rename("renamed.csv")
    assert "reused" in succeeds("fit", "csv.yaml", "--no-plots", "--data", "renamed.csv").err
    assert "name" in succeeds("predict", "runs/csv").table


def test_clean_copies_an_old_run_with_its_answers_and_without_its_other_cells(home):
    shutil.unpack_archive(ROOT / "tests/released/format-1.tar.xz", "old", filter="data")
    assert b"p47" in Path("old/steps/data.parquet").read_bytes()
    succeeds("clean", "old/steps")
    old, new = bayesfit.load("old/steps"), bayesfit.load("old/steps-clean")
    assert set(new.run.model.source_rows.columns) == {"x", "z", "y", "day"}
    assert not any(b"gappy" in path.read_bytes() for path in new.path.iterdir())
    pd.testing.assert_frame_equal(old.draws(), new.draws())
    np.testing.assert_array_equal(*(each.predict(type="mean").pred_mean for each in (old, new)))
    assert command("clean", "old/steps", "-o", "old/steps").code == 2
