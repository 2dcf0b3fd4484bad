import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from support import model_of

DATA = {"t": np.arange(1.0, 13), "y": np.linspace(9, 1, 12) + np.tile([0.3, -0.3], 6), "g": list("abc") * 4}
DECAY = {"time": "t", "start": 0, "states": {"A": {"rate": "-k * A", "initial": "10"}}}
RATE = {"k": "lognormal(-2, 1)"}


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ t + (1 | g)", {}),
        ("y ~ 1", {"mixture": {"a": {}, "b": {}}}),
        ("y ~ A", {"ode": DECAY, "priors": RATE}),
        ("y ~ A", {"ode": DECAY, "priors": RATE, "mixture": {"a": {}, "b": {"formula": "~ 2 * A"}}}),
    ],
)
def test_a_built_model_refuses_every_change(formula, keys):
    model = model_of(DATA, formula, **keys)
    for part in (model, model.parameters, *model.parameters.parameters, *model.likelihoods, *model.nodes):
        with pytest.raises(FrozenInstanceError):
            part.about = "changed"
    with pytest.raises(FrozenInstanceError):
        model.notes.append("changed")


def test_a_plain_model_is_built_and_compiled_without_importing_a_feature():
    script = """
import sys
from bayesfit.assembly.build import build_model
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.data.table import Column, Table
from bayesfit.spec.document import load_spec
import numpy as np

rows = Table({"x": Column(np.arange(5.0)), "y": Column(np.array([2.1, 2.9, 4.2, 4.8, 6.1]))})
compile_model(build_model(load_spec({"data": "given", "formula": "y ~ x"}), lambda: rows), Tuning())
print([name for name in sys.modules if name.startswith("bayesfit.features.")])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
