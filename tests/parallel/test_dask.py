"""A real Dask scheduler and worker processes, all started here and on loopback."""

import contextlib
import json
import operator
import os
import socket
import subprocess
import sys
import time
from functools import partial

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client
from dying import DiesWhileSent
from support import ROOT, command, spec_of

import bayesfit
from bayesfit.engines.interface import Reporter
from bayesfit.parallel.workers import Workers

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
RNG, SITES = np.random.default_rng(1), 24
DATA = {"site": np.repeat(np.arange(SITES), 10), "x": RNG.normal(size=10 * SITES), "y": RNG.normal(size=10 * SITES)}
SPEC = spec_of("y ~ x", priors={"sigma": "lognormal(0, 0.3)"}, sampler={"seed": 3, "draws": 400})
FILES = ("summary.csv", "fits.csv")


class Cluster:
    def __init__(self, home):
        self.home, self.processes, self.log = home, [], (home / "log").open("w")

    def start(self, *arguments):
        """In a folder of its own, where no relative path of the client's leads anywhere."""
        path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = os.environ | {"TMPDIR": str(self.home), "PYTHONPATH": path}
        options = {"cwd": self.home, "env": environment, "stderr": self.log}
        self.processes.append(subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK], **options))
        return self.processes[-1]

    def open(self):
        """One worker at Dask's defaults: a thread for each core, and a nanny that restarts it. One stays dead."""
        file, deadline = self.home / "scheduler.json", time.monotonic() + 120
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None and time.monotonic() < deadline, (self.home / "log").read_text()
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.workers = [self.start("worker", self.address, *options) for options in ([], ["--no-nanny"])]
        with self.client() as client:
            client.wait_for_workers(2, timeout=120)

    def client(self):
        return Client(self.address, set_as_default=False)

    def close(self):
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()
        self.log.close()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cluster").mkdir()
    started = Cluster(tmp_path / "cluster")
    try:
        started.open()
        yield started
    finally:
        started.close()


def batch(output, at=None, action=None, **where):
    """The batch's tables. `action` is done once `at` fits are finished."""

    def progress(label, share):
        if round(share * SITES) == at:
            action()

    options = {"by": "site", "data": DATA, "plots": False, "reporter": Reporter(progress=progress)}
    found = bayesfit.batch(SPEC, output=output, **options, **where)
    assert found.exit_code == 0
    return [(found.path / name).read_bytes() for name in FILES]


def interrupt():
    raise KeyboardInterrupt


def set_version(cluster, version):
    with cluster.client() as client:
        first = sorted(client.nthreads())[:1]
        client.run(lambda: setattr(sys.modules["bayesfit.parallel.task"], "__version__", version), workers=first)


def test_a_cluster_gives_the_local_tables_whatever_befalls_it(cluster, tmp_path):
    """One test, since each step leaves the cluster worse off, and starting one takes seconds."""
    local, remote = batch("local"), {"scheduler": cluster.address}
    assert batch("remote", **remote) == local
    pd.testing.assert_frame_equal(*(bayesfit.load(f"{each}/runs/spec1_7").draws() for each in ("local", "remote")))
    assert not list(cluster.home.rglob("run.json"))

    options = {"data": pd.DataFrame(DATA)[:10], "simulations": 6}
    pd.testing.assert_frame_equal(
        *(bayesfit.calibrate(SPEC, **options, **each).ranks() for each in (remote, {"jobs": 1}))
    )

    with pytest.raises(KeyboardInterrupt):
        batch("resumed", 5, interrupt, **remote)
    kept = {path: path.read_bytes() for path in tmp_path.glob("resumed/runs/*/run.json")}
    assert len(kept) == 5
    assert batch("resumed", **remote) == local
    assert all(path.read_bytes() == record for path, record in kept.items())

    set_version(cluster, "0.0.0")
    with pytest.raises(bayesfit.BayesfitError, match=r"a worker has bayesfit 0\.0\.0"):
        batch("refused", **remote)
    assert not list(tmp_path.glob("refused/runs/*"))
    set_version(cluster, bayesfit.__version__)

    assert batch("killed", 4, cluster.workers[1].kill, **remote) == local
    assert cluster.workers[0].poll() is None and cluster.workers[1].poll() is not None

    once, always = (partial(DiesWhileSent, tmp_path / str(times), times) for times in (1, 1000))
    found = dict(Workers(**remote).completed(operator.call, enumerate([once, partial(pow, 2, 3)])))
    assert found == {0: "sent", 1: 8} and len(list((tmp_path / "1").iterdir())) == 1
    assert "worker died" in dict(Workers(**remote).completed(operator.call, [(0, always)]))[0].cause

    pd.DataFrame(DATA).to_csv("rows.csv")
    (tmp_path / "m.yaml").write_text("data: rows.csv\nformula: y ~ x\nsampler: {draws: 20000}\n")
    arguments = [sys.executable, "-m", "bayesfit", "batch", "m.yaml", "--by", "site", "--scheduler", cluster.address]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as orphan:
        while not list(tmp_path.glob("runs/m-batch/runs/m_*")) and orphan.poll() is None:
            time.sleep(0.05)
        cluster.scheduler.kill()
        message = orphan.communicate(timeout=120)[1]
    assert orphan.returncode == 1 and "lost the Dask scheduler" in message and "Traceback" not in message, message


def test_bad_addresses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("y\n1\n2\n4\n")
    (tmp_path / "m.yaml").write_text("data: rows.csv\nformula: y ~ 1\n")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for given, code, words in [("", 2, "empty"), (f"no://{address}", 2, "no address"), (address, 1, "answers")]:
            found = command("batch", "m.yaml", "--scheduler", given)
            assert found.code == code and words in found.err, found.err
    monkeypatch.setitem(sys.modules, "distributed", None)
    found = command("batch", "m.yaml", "--scheduler", address)
    assert found.code == 2 and "needs Dask" in found.err
