"""A run is whole or absent, stands alone, and costs the user no file."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import ROOT, command

import bayesfit
from bayesfit.api import job
from bayesfit.posterior import directory

SPEC = """\
data:
  path: data.csv
  filter: y > -50
  derive: {z: scale(x)}
formula: y ~ z + I(x^2 / 10) + (1 | g)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "mes données"
    folder.mkdir()
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "g": ["é", "b", "007", "7"] * 10, "y": rng.normal(size=40)})
    data.assign(y=data.y.mask(data.index == 3, -99)).to_csv(folder / "data.csv", index=False)
    (folder / "spec.yaml").write_text(SPEC, encoding="utf-8")
    monkeypatch.chdir(folder)
    return folder


def fit(*options, spec="spec.yaml", output="run"):
    return command("fit", spec, "-o", output, "--no-plots", *options)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def files(folder):
    return {name: content for name, content in contents(folder).items() if name != directory.LOCK}


def process(*arguments, before=""):
    code = f"import sys\n{before}\nfrom bayesfit.cli import main\nmain()"
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_fit_writes_the_whole_directory_and_only_its_summary_to_standard_output(home):
    outcome = command("fit", "spec.yaml")
    run = home / "runs/spec"
    assert {path.name for path in run.iterdir()} == {*directory.NAMES, "plots"} - {"grid.csv"}
    assert len(list(run.glob("plots/*.png"))) >= 3
    assert outcome.out == (run / "summary.csv").read_text(encoding="utf-8")
    assert "Rows: 40 read, 1 filtered, 0 dropped, 39 used." in outcome.err
    assert str(home) not in "".join((run / name).read_text("utf-8") for name in ("run.json", "spec.yaml", "model.stan"))


def test_the_stored_spec_gives_the_same_draws_after_a_move(home, tmp_path):
    fit()
    draws = command("draws", "run").out
    moved = shutil.move("run", tmp_path / "elsewhere")
    (home / "data.csv").unlink()
    assert command("predict", moved).table.shape[0] == 39
    assert fit(spec=moved / "spec.yaml", output="again").code == 0
    assert command("draws", "again").out == draws


def test_the_draws_open_in_arviz(home):
    import arviz

    fit("--seed", 1)
    data, draws = arviz.from_netcdf("run/posterior.nc"), command("draws", "run").table
    assert list(data.posterior["r_g"].coords["g"].values) == ["007", "7", "b", "é"]
    np.testing.assert_allclose(data.posterior["r_g"].sel(g="é").values.ravel(), draws["r_g[é,Intercept]"], rtol=1e-12)
    assert data.sample_stats["diverging"].dtype == bool
    table, ours = arviz.summary(data, round_to="none"), pd.read_csv("run/summary.csv", index_col=0)
    assert table.loc["sigma", "ess_bulk"] == pytest.approx(ours.loc["sigma", "ess_bulk"], rel=0.02)
    assert "b_I(x^2\N{DIVISION SLASH}10)" in table.index


def test_only_an_unchanged_fit_is_reused(home, monkeypatch):
    def is_reused(*options):
        outcome = fit(*options)
        assert outcome.code == 0
        return "reused" in outcome.err

    assert not is_reused() and is_reused()
    assert not is_reused("--force")
    for option in (("--seed", 2), ("--set", "priors.b=normal(0, 1)")):
        assert not is_reused(*option) and is_reused(*option)
    assert not is_reused()
    Path("data.csv").write_text(Path("data.csv").read_text("utf-8").replace("é", "e"), "utf-8")
    assert not is_reused() and is_reused()
    Path("run/summary.csv").unlink()
    assert not is_reused()
    assert "reused" not in command("prior-predict", "spec.yaml", "-o", "run", "--no-plots").err
    assert not is_reused()
    monkeypatch.setattr(job, "__version__", "99")
    assert not is_reused()


def test_a_reused_run_gains_its_figures(home):
    draws = fit().out
    assert command("fit", "spec.yaml", "-o", "run").out == draws
    assert list(home.glob("run/plots/*.png"))
    fit("--force")
    assert not list(home.glob("run/plots/*.png"))


@pytest.mark.parametrize("option", [(), ("--force",)])
def test_the_folder_of_the_spec_is_refused_untouched(home, option):
    before = contents(home)
    outcome = fit(*option, output=".")
    assert outcome.code == 2 and "will not overwrite" in outcome.err
    assert contents(home) == before


def test_the_users_files_in_a_run_outlive_it(home):
    (home / "run/plots").mkdir(parents=True)
    theirs = {"notes.txt": b"mine", "plots/mine.png": b"figure", "data.csv": b"1,2"}
    for name, content in theirs.items():
        (home / "run" / name).write_bytes(content)
    assert fit().code == 0
    (home / "run/model.stan").write_text("// edited")
    assert fit("--force").code == 0
    assert contents(home / "run").items() >= (theirs | {"model.yours.stan": b"// edited"}).items()


def test_a_record_cannot_claim_files_outside_the_run(home):
    fit()
    record = json.loads(Path("run/run.json").read_text("utf-8"))
    record["files"] |= {name: directory.digest(home / "data.csv") for name in ("../data.csv", "plots/../../data.csv")}
    Path("run/run.json").write_text(json.dumps(record))
    assert fit("--force").code == 0
    assert (home / "data.csv").exists()


KILL_AT_STEP = """
import os, pathlib, signal
left = [{step}]
def counted(original):
    def call(*arguments, **options):
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments, **options)
    return call
pathlib.Path.rename, pathlib.Path.unlink = counted(pathlib.Path.rename), counted(pathlib.Path.unlink)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("step", [1, 2, 3, 5, 8, 9, 11, 14])
def test_a_kill_at_any_step_leaves_one_whole_run(home, step):
    old, new = fit("--seed", 1).out, fit("--seed", 2, output="other").out
    killed = process(
        "fit", "spec.yaml", "-o", "run", "--no-plots", "--seed", "2", before=KILL_AT_STEP.format(step=step)
    )
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert command("summarize", "run").out == Path("run/summary.csv").read_text("utf-8") == (new if step > 2 else old)
    assert fit("--seed", 3).code == 0
    assert files(home / "run").keys() == files(home / "other").keys()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_sampling_and_keeps_the_earlier_run(home, number):
    fit()
    before = files(home)
    running = process("fit", "spec.yaml", "-o", "run", "--set", "sampler={warmup: 1000000, chains: 100}")
    assert running.stderr.readline().startswith(b"Rows:")
    time.sleep(0.5)
    running.send_signal(number)
    assert b"Traceback" not in running.communicate(timeout=60)[1]
    assert running.returncode == 130
    assert files(home) == before


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_disk_that_fills_keeps_the_earlier_run(home):
    fit()
    before = files(home)
    limit = "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))"
    running = process("fit", "spec.yaml", "-o", "run", "--no-plots", "--force", before=limit)
    message = running.communicate()[1].decode()
    assert running.returncode == 1 and os.strerror(errno.EFBIG) in message and "Traceback" not in message
    assert files(home) == before


def test_two_fits_into_one_directory_leave_one_of_them(home):
    both = [process("fit", "spec.yaml", "-o", "run", "--no-plots", "--seed", seed) for seed in "12"]
    printed = [running.communicate()[0].decode() for running in both]
    assert [running.returncode for running in both] == [0, 0]
    assert command("summarize", "run").out == Path("run/summary.csv").read_text("utf-8")
    assert command("summarize", "run").out in printed


def test_an_open_run_is_not_changed_by_a_later_fit(home):
    fit("--seed", 1)
    expected, opened = command("draws", "run").table, bayesfit.load("run")
    fit("--seed", 2)
    np.testing.assert_allclose(opened.draws()["r_g[b,Intercept]"], expected["r_g[b,Intercept]"], rtol=1e-12)


def edit_record(**changes):
    return lambda run: (run / "run.json").write_text(json.dumps(directory.read_record(run) | changes))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: (run / "run.json").unlink(), "is not a run"),
        (lambda run: (run / "run.json").write_text('{"format": 1, "fi'), "damaged"),
        (lambda run: (run / "run.json").write_text("[" * 10**5), "damaged"),
        (lambda run: (run / "posterior.nc").write_bytes((run / "posterior.nc").read_bytes()[:5000]), "damaged"),
        (lambda run: (run / "data.parquet").unlink(), "damaged"),
        (edit_record(format=directory.FORMAT + 1), "Upgrade bayesfit"),
        (edit_record(parameters=["nothing"]), "damaged"),
        (edit_record(draws=7), "damaged"),
        (edit_record(encoders={}), "damaged"),
        (edit_record(spec={"data": "x", "formula": "y ~ I(__import__('os').abort())"}), "spec.yaml:2"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_message(home, harm, message):
    fit()
    harm(home / "run")
    outcome = command("predict", "run")
    assert outcome.code == 2 and message in outcome.err


def test_a_run_cannot_point_into_other_files(home):
    fit()
    with h5py.File("secret.h5", "w") as file:
        file["values"] = np.ones((4, 1000))
    with h5py.File("run/posterior.nc", "r+") as file:
        del file["posterior/sigma"]
        file["posterior/sigma"] = h5py.ExternalLink(str(home / "secret.h5"), "values")
    directory.write_record(home / "run", directory.read_record(home / "run"))
    assert command("draws", "run").code == 2


def test_a_run_of_format_1_opens_whole():
    run = ROOT / "tests/format-1"
    stored, table = pd.read_csv(run / "summary.csv"), command("summarize", run).table
    pd.testing.assert_frame_equal(table, stored, rtol=1e-9)
    draws, rows = command("draws", run).table, command("predict", run, "--type", "mean").table
    x, g = rows.x[0], rows.g[0]
    z = (x - rows.x.mean()) / rows.x.std()
    by_hand = draws.b_Intercept + draws.b_z * z + draws["b_I(x^2/10)"] * x**2 / 10 + draws[f"r_g[{g},Intercept]"]
    assert rows.pred_mean[0] == pytest.approx(by_hand.mean())
    assert np.isfinite(command("compare", run).table.elpd_loo[0])


def test_help_loads_no_numpy_and_a_fit_no_pandas(home):
    report = "import atexit; atexit.register(lambda: print(*sorted(sys.modules), file=sys.stderr))"
    for arguments, unwanted in [
        (["--help"], {"numpy", "pydantic"}),
        (["fit", "spec.yaml", "--no-plots"], {"pandas", "scipy", "matplotlib", "arviz"}),
        (["summarize", "runs/spec"], {"pandas", "scipy", "matplotlib", "arviz", "pyarrow"}),
    ]:
        loaded = process(*arguments, before=report).communicate()[1].decode().split()
        assert "typer" in loaded and not unwanted & set(loaded)


def test_version_and_shell_completion(monkeypatch):
    assert command("--version").out == f"bayesfit {bayesfit.__version__}\n"
    monkeypatch.setenv("_BAYESFIT_COMPLETE", "complete_bash")
    for line, expected in (("bayesfit summ", "summarize"), ("bayesfit fit s.yaml --engine emb", "embedded")):
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        assert process().communicate()[0].decode().split() == [expected]
