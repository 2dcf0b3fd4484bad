"""The compile cache. Most tests use a script for a compiler, which logs its calls and costs nothing."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from bayesfit.engines.cache import bare, cache_directory, executable
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.doctor import PROBE, examine, try_out
from bayesfit.engines.interface import Reporter
from bayesfit.engines.locate import find_cmdstan
from bayesfit.errors import BayesfitError
from engines.helpers import endless_fit, eventually, processes_using

COMPILER = """#!/bin/sh
for word; do [ "$before" = -o ] && out=$word; before=$word; done
[ "$out" ] || exit 0
{trouble}
echo "${{out##*/}}" >> "$0.log"
echo built > "$out" && chmod +x "$out"
"""


class Bench:
    def __init__(self, folder):
        self.script, self.cache, self.notes = folder / "fake-g++", folder / "ca ché", []
        self.installation = replace(find_cmdstan(), compiler=str(self.script))
        self.set_trouble("")

    def set_trouble(self, trouble):
        self.script.write_text(COMPILER.format(trouble=trouble))
        self.script.chmod(0o755)

    def compile(self, code=PROBE, threads=False, **changes):
        return executable(code, replace(self.installation, **changes), Reporter(self.notes.append), threads)

    def built(self, name):
        return self.script.with_suffix(".log").read_text().split().count(name)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setenv("BAYESFIT_CACHE", str(bench.cache))
    return bench


def test_comments_and_layout_are_not_code_but_strings_are():
    assert bare('a  // "x\n b /* c\n // */ print("u  // v");\n') == 'a b print("u  // v");'


@pytest.mark.cmdstan
def test_one_compile_per_structure_and_version(bench):
    first = bench.compile()
    assert "--engine embedded" in bench.notes[0] and "BAYESFIT_ENGINE" in bench.notes[0]
    bench.notes.clear()
    assert bench.compile(f"// Other names.\n{PROBE}\n") == first and not bench.notes
    assert bench.compile(PROBE.replace("normal", "cauchy")) != first
    assert (bench.built("model"), bench.built("stan.hpp.gch")) == (2, 1)  # The header is shared.
    assert len({first, bench.compile(version="2.99.0"), bench.compile(threads=True)}) == 3


@pytest.mark.cmdstan
def test_fits_at_once_compile_once(bench):
    bench.set_trouble("sleep 0.1")
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(bench.compile, [PROBE] * 3))) == 1
    assert bench.built("model") == 1


@pytest.mark.cmdstan
@pytest.mark.parametrize("damage", [lambda path: path.write_text("bui"), lambda path: path.chmod(0o644)])
def test_a_damaged_binary_is_rebuilt(bench, damage):
    damage(bench.compile())
    assert bench.compile().read_text() == "built\n" and bench.built("model") == 2


@pytest.mark.cmdstan
def test_a_damaged_header_is_done_without_and_dropped(bench):
    bench.set_trouble('case "$*" in *invalid-pch*) exit 1;; esac')
    assert bench.compile().is_file()
    assert not list(bench.cache.glob("headers/*/*/*.gch"))


@pytest.mark.cmdstan
def test_headers_long_unused_are_pruned(bench):
    bench.compile()
    (old,) = bench.cache.glob("headers/*/*/*.gch")
    os.utime(old.parents[1], (0, 0))
    bench.compile(version="2.99.0")
    assert not old.exists() and len(list(bench.cache.glob("headers/*/*/*.gch"))) == 1


@pytest.mark.cmdstan
def test_a_cache_that_cannot_be_written(bench):
    bench.cache.write_text("A file, since permissions do not stop root.")
    assert bench.compile() == bench.compile()
    assert bench.built("model") == 1 and "BAYESFIT_CACHE" in bench.notes[0]


@pytest.mark.cmdstan
def test_a_failing_compiler_is_explained_and_not_remembered(bench):
    bench.set_trouble("echo 'fatal error: out of memory'; exit 1")
    with pytest.raises(BayesfitError, match=r"(?s)out of memory.*--engine embedded"):
        bench.compile()
    with pytest.raises(BayesfitError, match=r"(?s)no-such-compiler.*--engine embedded"):
        bench.compile(compiler="no-such-compiler")
    bench.set_trouble("")
    assert bench.compile().is_file()


@pytest.mark.cmdstan
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_compile_leaves_nothing_behind(bench, tmp_path, stop):
    bench.set_trouble('echo half > "$out"; cd "$TMPDIR"; sleep 600 & touch "$0.begun"; wait')
    scratch = tmp_path / "scratch"
    with endless_fit(scratch, "cmdstan", str(bench.script)) as fit:
        try:
            assert eventually(bench.script.with_suffix(".begun").exists)
            fit.send_signal(signal.Signals[stop])
            assert fit.wait(60) == -signal.Signals[stop]
        finally:
            fit.kill()
    assert eventually(lambda: not processes_using(scratch))
    assert not list(scratch.iterdir()) and not list(bench.cache.glob("headers/*/ready"))
    bench.set_trouble("")
    assert bench.compile().read_text() == "built\n"


@pytest.mark.cmdstan
def test_a_real_compile_among_spaces_and_accents(tmp_path, monkeypatch):
    headers, cache, scratch = cache_directory() / "headers", tmp_path / "ca ché", tmp_path / "té mp $x"
    for folder in (headers, cache, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    (cache / "headers").symlink_to(headers)
    monkeypatch.setenv("BAYESFIT_CACHE", str(cache))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    home = find_cmdstan().home
    watched = [home, *home.glob("src/cmdstan/main*"), home / "stan/src/stan/model"]
    before = [path.stat().st_mtime_ns for path in watched]

    engine = choose_engine("cmdstan")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(try_out, [engine] * 2, [Reporter()] * 2))
    assert [(finding.engine, finding.works) for finding in examine()] == [
        ("embedded", True),
        ("cmdstan", True),
    ]
    assert list(headers.glob("*/*/*.gch"))
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    assert [path.stat().st_mtime_ns for path in watched] == before
