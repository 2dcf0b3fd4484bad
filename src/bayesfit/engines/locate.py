"""Finding CmdStan and its compiler, by looking at files alone: `auto` does this before every fit."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bayesfit.errors import BayesfitError

OLDEST = (2, 37)  # cmdstanpy refuses older versions.
INSTALL = "Run `bayesfit install-cmdstan`, or use --engine embedded, which needs no installation."


@dataclass(frozen=True)
class Installation:
    """A CmdStan, with the tools that compile its programs."""

    home: Path
    version: str
    make: str
    compiler: str | None  # a command, as in CXX; None leaves the choice to CmdStan's makefiles
    conda: Path | None  # the environment that it is part of

    def environment(self) -> dict[str, str]:
        """Return the environment variables under which cmdstanpy uses this CmdStan and these tools."""
        variables = {**os.environ, "CMDSTAN": str(self.home), "MAKE": self.make}
        unwanted = ["MAKEFLAGS", "STAN_NUM_THREADS"]  # They would override our own settings.
        if self.conda:  # The build is the same whether or not conda's environment is activated.
            unwanted += ["CXXFLAGS", "CPPFLAGS", "LDFLAGS"]
            variables["PATH"] = f"{self.conda / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}"
        if self.compiler:
            variables["CXX"] = self.compiler
        return {name: value for name, value in variables.items() if name not in unwanted}


def data_directory() -> Path:
    return platformdirs.user_data_path("bayesfit", appauthor=False)


def default_prefix() -> Path:
    """Return the folder in which `install-cmdstan` puts its conda environment."""
    if sys.platform == "darwin":  # Its data folder has a space, which conda's compilers handle badly.
        return Path.home() / ".bayesfit/cmdstan"
    return data_directory() / "cmdstan"


def install_record() -> Path:
    """Return the file that names the last environment that `install-cmdstan` completed."""
    return data_directory() / "cmdstan-location"


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise BayesfitError("The cmdstan engine runs on Linux and macOS only.", remedy="Use --engine embedded, or WSL.")


def find_cmdstan() -> Installation:
    """Return the CmdStan that CMDSTAN names, or else the first usable one. The error says why there is none."""
    refuse_windows()
    if named := os.environ.get("CMDSTAN"):
        return inspect(Path(named).expanduser(), " (named by CMDSTAN)")
    problems = []
    for home in filter(os.path.isdir, _candidates()):
        try:
            return inspect(home)
        except BayesfitError as error:
            problems.append(error)
    raise problems[0] if problems else BayesfitError("CmdStan is not installed.", remedy=INSTALL)


def _candidates() -> Iterator[Path]:
    prefixes = [os.environ.get("CONDA_PREFIX"), sys.prefix]
    with suppress(OSError):
        prefixes.append(os.fsdecode(install_record().read_bytes()))
    for prefix in [*map(Path, filter(None, prefixes)), default_prefix()]:
        yield prefix / "bin/cmdstan"
    with suppress(OSError, RuntimeError):  # cmdstanpy's and cmdstanr's place, newest first
        yield from sorted(Path.home().glob(".cmdstan/cmdstan-*"), key=lambda p: _numbers(p.name), reverse=True)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def inspect(home: Path, origin: str = "") -> Installation:
    """Describe the installation in `home`, or raise if it lacks something that a compile needs."""
    home = Path(os.path.realpath(home))

    def unusable(reason: str, remedy: str = INSTALL) -> BayesfitError:
        return BayesfitError(f"CmdStan in {home}{origin} cannot be used: {reason}.", remedy=remedy)

    try:
        version = re.findall(r"CMDSTAN_VERSION := (\S+)", (home / "makefile").read_text("utf-8", "replace"))[0]
    except (OSError, IndexError):
        remedy = "Set CMDSTAN to the folder that holds CmdStan's makefile, or unset it. " + INSTALL
        raise unusable("its makefile is not there", remedy) from None
    if _numbers(version) < OLDEST:
        raise unusable(f"it is version {version}, and {OLDEST[0]}.{OLDEST[1]} or later is needed")
    if not os.access(home / "bin/stanc", os.X_OK):
        raise unusable("it has not been built", "Run `make build` there, or use --engine embedded.")

    # conda's build needs conda's compiler, whether or not the environment is activated.
    conda = home.parent.parent if (home.parent.parent / "conda-meta").is_dir() else None
    own = [*conda.glob("bin/*-conda*-g++"), *conda.glob("bin/*-apple-*-clang++")] if conda else []
    compiler = own[0].name if own else os.environ.get("CXX")
    make = (conda and shutil.which("make", path=conda / "bin")) or shutil.which(os.environ.get("MAKE", "make"))
    if not make:
        raise unusable("make is not installed")
    if not (compiler or shutil.which("g++") or shutil.which("clang++")):
        raise unusable("no C++ compiler is installed")
    return Installation(home, version, make, compiler, conda)
