"""Finding, choosing and installing engines, and counting cores, on made-up file trees."""

import os
import subprocess
import sys

import pytest

from bayesfit.engines import install, locate
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.cores import available_cores
from bayesfit.engines.doctor import examine
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError

with_cmdstan = pytest.mark.skipif(sys.platform == "win32", reason="CmdStan is not used on Windows")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


def fake_cmdstan(home, version="2.39.0"):
    return write(home, {"makefile": f"CMDSTAN_VERSION := {version}\n", "bin/stanc": ""})


def fake_conda(prefix):
    write(prefix, {"conda-meta/history": "", "bin/make": "", "bin/x86_64-conda-linux-gnu-g++": ""})
    return fake_cmdstan(prefix / "bin/cmdstan")


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    for name in ("CMDSTAN", "CONDA_PREFIX", "BAYESFIT_ENGINE", "XDG_DATA_HOME", "CXX", "MAKE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "python"))


@pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")
def test_windows_has_the_embedded_engine():
    embedded, cmdstan = examine()
    assert choose_engine("auto").name == "embedded" and embedded.works and "Linux and macOS" in cmdstan.reason


@with_cmdstan
def test_without_cmdstan():
    assert choose_engine("auto").name == "embedded"
    with pytest.raises(BayesfitError, match=r"(?s)not installed.*install-cmdstan"):
        choose_engine("cmdstan")
    embedded, cmdstan = examine()
    assert embedded.works and not cmdstan.works and "install-cmdstan" in cmdstan.remedy


@with_cmdstan
def test_the_order_of_choice(tmp_path, monkeypatch):
    fake_conda(tmp_path / "env")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "env"))
    assert choose_engine("auto").name == "cmdstan"  # With no compiler but its own.
    monkeypatch.setenv("BAYESFIT_ENGINE", "embedded")
    assert (choose_engine("auto").name, choose_engine("cmdstan").name) == ("embedded", "cmdstan")
    monkeypatch.setenv("BAYESFIT_ENGINE", "embeded")
    with pytest.raises(InputError, match=r'(?s)BAYESFIT_ENGINE.*Did you mean "embedded"'):
        choose_engine("auto")


@with_cmdstan
def test_the_newest_in_cmdstanpys_place_if_there_is_a_compiler(tmp_path):
    for version in ("2.9.0", "2.37.0", "2.100.0"):
        fake_cmdstan(tmp_path / f".cmdstan/cmdstan-{version}", version)
    write(tmp_path, {"tools/make": ""})
    assert choose_engine("auto").name == "embedded"
    assert "no C++ compiler" in examine()[1].reason
    write(tmp_path, {"tools/g++": ""})
    assert choose_engine("auto").version == "2.100.0"


@pytest.mark.parametrize(("version", "reason"), [(None, "makefile"), ("2.36.0", "2.37 or later")])
@with_cmdstan
def test_cmdstan_variable_naming_something_unusable(tmp_path, monkeypatch, version, reason):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "c", version) if version else tmp_path / "c"))
    assert choose_engine("auto").name == "embedded"
    with pytest.raises(BayesfitError, match=f"CMDSTAN.*{reason}"):
        choose_engine("cmdstan")


@with_cmdstan
def test_choosing_imports_nothing_heavy(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(fake_conda(tmp_path / "env")))
    script = """
import sys
from bayesfit.engines.choose import choose_engine
assert choose_engine("auto").name == "cmdstan"
assert not {"cmdstanpy", "pandas", "rattler", "filelock"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_embedded_engine_needs_no_cmdstanpy(tmp_path):
    """A stand-in that comes first on the path would fail this fit in any process that imported it."""
    write(tmp_path, {"cmdstanpy.py": "raise SystemExit('cmdstanpy was imported')"})
    script = """
import bayesfit
spec = {"data": {"path": "given"}, "formula": "y ~ 1", "sampler": {"engine": "embedded"}}
bayesfit.fit(spec, data={"y": [1.2, 0.4, 2.2, 1.7, 0.9]}, seed=1, plots=False).summary()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@pytest.fixture
def offline_install(monkeypatch):
    monkeypatch.setattr(install, "_download", lambda staging, *_: fake_conda(staging))
    monkeypatch.setattr(install, "try_out", lambda *_: None)


@pytest.mark.parametrize("folder", [None, "else where"])
@with_cmdstan
def test_an_installation_is_found_afterwards(tmp_path, offline_install, folder):
    for _ in range(2):
        home = install.install_cmdstan(folder and tmp_path / folder, Reporter())
        assert locate.find_cmdstan().home == home


@pytest.mark.parametrize("step", ["_download", "try_out"])
@pytest.mark.parametrize("error", [BayesfitError, KeyboardInterrupt])
@with_cmdstan
def test_a_failed_installation_leaves_none(monkeypatch, offline_install, step, error):
    done = getattr(install, step)

    def fail(*arguments):
        done(*arguments)
        raise error("failed")

    monkeypatch.setattr(install, step, fail)
    with pytest.raises(error):
        install.install_cmdstan(None, Reporter())
    assert choose_engine("auto").name == "embedded"
    assert not [path for path in locate.default_prefix().parent.iterdir() if path.is_dir()]


@with_cmdstan
def test_installing_without_the_extra_says_what_to_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(BayesfitError, match="pip install py-rattler"):
        install.install_cmdstan(None, Reporter())
    assert not [path for path in locate.default_prefix().parent.iterdir() if path.is_dir()]


@with_cmdstan
def test_installing_spares_the_users_files(tmp_path, offline_install):
    folder = write(tmp_path / "mine", {"thesis.txt": "x"})
    with pytest.raises(InputError, match="not an empty folder"):
        install.install_cmdstan(folder, Reporter())
    assert [path.name for path in folder.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "20000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_respect_affinity_and_quotas(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    write(tmp_path, {"proc/self/cgroup": groups + "\n"})
    write(tmp_path / "sys/fs/cgroup", files)
    assert available_cores(tmp_path) == cores
