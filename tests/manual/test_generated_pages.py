"""The parts of the manual that docs/make_pages.py writes from the source."""

import runpy

import pytest
from support import ROOT, assert_snapshot

import bayesfit

SCRIPT = runpy.run_path(str(ROOT / "docs/make_pages.py"))


@pytest.mark.parametrize("name", SCRIPT["WRITERS"])
def test_the_page_is_as_make_pages_writes_it(name):
    assert_snapshot(SCRIPT["updated"](ROOT / "docs" / name), ROOT / "docs" / name)


def test_every_public_name_has_a_docstring():
    # A dataclass without one is given its signature, which ends in no full stop.
    assert [name for name, each in SCRIPT["public_names"]() if not (each.__doc__ or "").strip().endswith(".")] == []


def test_the_reference_covers_the_package_and_its_results():
    names = {name.removeprefix("bayesfit.") for name, _ in SCRIPT["public_names"]()}
    assert set(bayesfit.__all__) - names == {"__version__"}
    assert {"Fit.predict", "Fit.diagnostics", "Checked.stan", "Batch", "Calibration.passed", "Power.plot"} <= names
