"""The local workers."""

import multiprocessing
import operator
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from dying import DiesWhileSent

from bayesfit.errors import BayesfitError, InputError
from bayesfit.parallel.task import OtherVersion, perform
from bayesfit.parallel.workers import Workers

# No guard on __main__: a worker that ran the script again would print twice.
SCRIPT = """
import functools, operator, time
from bayesfit.parallel.workers import Workers
print("started", flush=True)
tasks = [functools.partial(time.sleep, seconds) for seconds in (0, 600, 600)]
try:
    for _ in Workers(2).completed(operator.call, enumerate(tasks)):
        print("working", flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_task_that_crashes_or_raises_costs_no_other():
    tasks = [partial(pow, 2, k) for k in range(8)]
    tasks[1], tasks[5] = partial(os._exit, 1), partial(operator.truediv, 1, 0)
    found = dict(Workers(2).completed(operator.call, enumerate(tasks)))
    assert "worker died" in found.pop(1).cause
    error = found.pop(5)
    assert isinstance(error, BayesfitError) and error.cause.startswith("ZeroDivisionError")
    assert found == {k: 2**k for k in (0, 2, 3, 4, 6, 7)}
    assert not multiprocessing.active_children()


def test_a_worker_that_dies_while_it_sends_is_tried_again(tmp_path):
    found = Workers(1).completed(operator.call, [(0, partial(DiesWhileSent, tmp_path, 1))])
    assert list(found) == [(0, "sent")]


def test_no_tasks_reach_no_scheduler():
    assert list(Workers(scheduler="").completed(abs, [])) == []


def test_a_worker_of_another_version_reads_nothing():
    with pytest.raises(OtherVersion, match=r"this is bayesfit 0\.0\.0"):
        perform("0.0.0", b"not a task")


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": 10**6}, {"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}])
def test_bad_options(options):
    with pytest.raises(InputError, match="--jobs"):
        Workers(**options)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["ctrl-c", "killed"] if os.name == "posix" else ["killed"])
def test_no_process_or_file_outlives_its_parent(ending, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (scratch := tmp_path / "tmp").mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(scratch)}
    # A shell's background job would pass on an ignored SIGINT.
    heard = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    own_group = {"process_group": 0, "preexec_fn": heard} if os.name == "posix" else {}
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, env=environment, **own_group, **pipes) as parent:
        try:
            assert [parent.stdout.readline() for _ in range(2)] == ["started\n", "working\n"]
            children = psutil.Process(parent.pid).children(recursive=True)
            os.killpg(parent.pid, signal.SIGINT) if ending == "ctrl-c" else parent.kill()
            out, err = parent.communicate(timeout=60)
        finally:
            parent.kill()
    if ending == "ctrl-c":
        assert (out, err) == ("interrupted\n", "")
    deadline = time.monotonic() + 30
    while any(map(is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(children) >= 2 and not any(map(is_alive, children))
    assert not list(scratch.iterdir())
