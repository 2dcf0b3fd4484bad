"""What every command shares: progress, and options that are given twice."""

import subprocess
import sys
import time

import pytest
import typer
from support import ROOT, command

from bayesfit.cli import progress
from bayesfit.cli.app import app

OPTIONS = [
    (name, option.opts[0])
    for name, each in typer.main.get_command(app).commands.items()
    for option in each.params
    if option.param_type_name == "option" and not (option.multiple or option.is_flag)
]


@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_a_repeated_option_is_never_dropped(name, option):
    outcome = command(name, option, "1", option, "2")
    assert outcome.code == 2 and "is given 2 times" in outcome.err


def test_a_long_step_is_reported_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "IN_LOG", (0.001, 0.001))
    shown, seen = progress.Progress(), ""
    shown.update("Searching for modes", 0.25)
    shown.start()
    for _ in range(3000):
        if seen := capsys.readouterr().err:
            break
        time.sleep(0.01)
    shown.stop()
    assert seen.startswith("Searching for modes 25%, after")


def test_a_plain_fit_and_what_follows_it_import_no_feature(tmp_path):
    run = str(tmp_path / "run")
    calls = [["fit", str(ROOT / "specs/heights.yaml"), "-o", run, "--no-plots"], ["predict", run], ["compare", run]]
    code = f"import sys; from bayesfit import cli; assert not any(map(cli.run, {calls})); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "bayesfit.posterior.loo" in modules and not [name for name in modules if "bayesfit.features." in name]
