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


def test_a_plain_model_is_built_and_compiled_without_importing_a_feature(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1,2.1\n2,2.9\n3,4.2\n4,4.8\n5,6.1\n")
    script = """
import sys
from bayesfit.api.specs import request
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning

compile_model(request({"data": "data.csv", "formula": "y ~ x"}).model(), Tuning())
print([name for name in sys.modules if name.startswith("bayesfit.features.")])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout == "[]\n", done.stderr
