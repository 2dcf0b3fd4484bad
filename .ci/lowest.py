"""Uses each direct dependency once. It runs in a folder that has a copy of specs/ and data/."""

from distributed import LocalCluster

import bayesfit
from bayesfit import cli

if __name__ == "__main__":
    for line in (
        "--help",
        "fit specs/penguins.yaml --seed 1",
        "report runs/penguins",
        "compare runs/penguins --kfold 2",
        "batch specs/heights.yaml --by male --seed 1",
    ):
        assert cli.run(line.split()) == 0, line
    assert len(bayesfit.load("runs/penguins").predict())
    assert "sigma" in bayesfit.load("runs/penguins").to_arviz().posterior
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = {"by": "male", "seed": 1, "force": True, "scheduler": cluster.scheduler_address}
        assert bayesfit.batch("specs/heights.yaml", **options).exit_code == 0
