"""Each spec in bad_specs/ must give the message beside it. UPDATE_SNAPSHOTS=1 rewrites the messages."""

import pytest
from support import ROOT, assert_snapshot, command

FOLDER = ROOT / "tests/bad_specs"


@pytest.mark.parametrize("spec", sorted(FOLDER.glob("*.yaml")), ids=lambda spec: spec.stem)
def test_message(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    outcome = command("fit", spec.name, "-o", tmp_path / "runs/run")
    assert (outcome.code, outcome.out) == (2, "")
    assert list(tmp_path.iterdir()) == []
    lines = outcome.err.splitlines(keepends=True)
    message = "".join(line for line in lines if not line.startswith("Rows:"))
    assert message.startswith(spec.name)
    assert_snapshot(message, spec.with_suffix(".txt"))
