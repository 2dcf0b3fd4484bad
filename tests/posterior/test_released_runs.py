"""Runs that earlier releases wrote open whole, with the same draws and mean predictions."""

import json
import shutil

import numpy as np
import pytest
from released.write_runs import SPECS, answers
from support import ROOT, command

import bayesfit


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for number in SPECS:
        shutil.unpack_archive(ROOT / f"tests/released/format-{number}.tar.xz", folder / str(number), filter="data")
    return folder


@pytest.mark.parametrize(("number", "name"), [(number, name) for number in SPECS for name in SPECS[number]])
def test_a_released_run_gives_the_same_answers(archives, number, name):
    runs = archives / str(number)
    expected, found = json.loads((runs / f"{name}.json").read_text("utf-8")), answers(bayesfit.load(runs / name))
    for table, columns in expected.items():
        assert list(found[table]) == list(columns)
        for column, values in columns.items():
            np.testing.assert_allclose(found[table][column], values, rtol=1e-5, atol=1e-9, err_msg=table)
    assert len(command("summarize", runs / name).out.splitlines()) > 1
