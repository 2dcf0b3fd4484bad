"""CmdStan binaries and precompiled headers, each built once and kept in the user's cache."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from bayesfit.engines.interface import Reporter
from bayesfit.engines.locate import Installation
from bayesfit.engines.processes import LINES_QUOTED, TaskFailed, quoted, workspace
from bayesfit.engines.worker import compile_program
from bayesfit.errors import BayesfitError

# A precompiled header takes nearly a gigabyte, and each new compiler or CmdStan leaves one unused.
UNUSED_HEADER_SECONDS = 30 * 24 * 3600
_STRING_OR_SPACE = re.compile(r'("[^"\n]*")|(?:\s|//[^\n]*|/\*.*?\*/)+', re.DOTALL)
_AWKWARD_FOR_MAKE = re.compile(r"[^\w./-]")  # CmdStan's makefiles do not quote paths.


def cache_directory() -> Path:
    named = os.environ.get("BAYESFIT_CACHE")
    folder = Path(named).expanduser() if named else platformdirs.user_cache_path("bayesfit", appauthor=False)
    return folder.absolute()


def bare(code: str) -> str:
    """Remove the comments and layout of Stan code, which do not change its binary."""
    return _STRING_OR_SPACE.sub(lambda match: match[1] or " ", code).strip()


def executable(code: str, installation: Installation, reporter: Reporter, threads: bool = False) -> Path:
    """Return the program's binary, which is compiled now if the cache has no intact copy."""
    local = b""
    with suppress(OSError):
        local = (installation.home / "make/local").read_bytes()
    settings = (installation.home, installation.version, local, threads)
    key = _digest(repr((bare(code), *settings)).encode())
    headers = cache_directory() / "headers" / _digest(repr((*settings, installation.compiler)).encode())

    def stored_in(entry: Path) -> Path:
        if found := _intact_binary(entry):
            return found
        with _locked(entry, reporter):
            if found := _intact_binary(entry):
                return found
            reporter.note(
                f"Compiling the model with CmdStan {installation.version}, once for this model structure. "
                "To skip compiling, use --engine embedded or set BAYESFIT_ENGINE=embedded."
            )
            build = functools.partial(_compile, code, installation, threads)
            return _store(entry, _build_with_header(build, headers, reporter))

    try:
        return stored_in(cache_directory() / "programs" / key)
    except OSError as error:
        entry = Path(_spare_cache().name) / key
        if not entry.exists():
            reporter.note(
                f"Cannot write to the cache in {cache_directory()} ({error.strerror}), so the compiled model will "
                "not be kept. Set BAYESFIT_CACHE to a folder that can be written."
            )
        return stored_in(entry)


@functools.cache
def _spare_cache() -> tempfile.TemporaryDirectory[str]:
    """This folder lasts as long as the process, so that a retry does not compile again."""
    return tempfile.TemporaryDirectory(prefix="bayesfit-")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _store(entry: Path, binary: bytes) -> Path:
    """A binary is named by its own checksum, so one that is damaged or half written is never run."""
    for damaged in entry.glob("model-*"):
        damaged.unlink()
    part = entry / "part"
    part.write_bytes(binary)
    part.chmod(0o755)
    return part.replace(entry / f"model-{_digest(binary)}")


def _intact_binary(entry: Path) -> Path | None:
    with suppress(OSError):
        for path in entry.glob("model-*"):
            if path.name == f"model-{_digest(path.read_bytes())}" and os.access(path, os.X_OK):
                return path
    return None


@contextmanager
def _locked(folder: Path, reporter: Reporter) -> Iterator[None]:
    """Make the folder, and keep other threads and processes from writing to it."""
    import filelock

    if folder.is_file():
        folder.unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_suffix(".lock"))
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        reporter.note("Waiting for another fit to finish compiling.")
        held = lock.acquire()
    with held:
        yield


def _build_with_header(build: Callable[[Path | None], bytes], folder: Path, reporter: Reporter) -> bytes:
    """Build with the precompiled header in `folder`. It only saves time, so after a failure try without it."""
    ready, part = folder / "ready", folder / "part"
    with suppress(OSError):
        os.utime(folder)  # This marks it as in use.
    with suppress(OSError, BayesfitError):
        if not ready.is_dir():
            with _locked(folder, reporter):
                if not ready.is_dir():
                    reporter.note("Preparing Stan's C++ headers, once. This takes up to a minute.")
                    _prune(folder.parent)
                    shutil.rmtree(part, ignore_errors=True)  # A killed compile may have left it.
                    part.mkdir()
                    try:
                        binary = build(part)
                        part.replace(ready)
                        return binary
                    finally:
                        shutil.rmtree(part, ignore_errors=True)
        return build(ready)
    binary = build(None)
    shutil.rmtree(ready, ignore_errors=True)  # The header was at fault, so let the next compile renew it.
    return binary


def _prune(headers: Path) -> None:
    for folder in headers.glob("*/"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > UNUSED_HEADER_SECONDS:
                shutil.rmtree(folder)


def _compile(code: str, installation: Installation, threads: bool, header_folder: Path | None) -> bytes:
    """Have CmdStan build a program. What it would add to its installation goes to `header_folder` instead."""
    try:
        with workspace(_AWKWARD_FOR_MAKE) as (worker, folder):
            shared = folder / "shared"  # A link, because the cache's own path may be awkward for make.
            shared.symlink_to(header_folder or folder)
            variables = {
                "MAKECMDGOALS": "",  # This spares make the lists of dependencies, which take seconds to write.
                "CMDSTAN_MAIN_O": f"$(or $(wildcard src/cmdstan/main$(STAN_FLAGS).o),{shared}/main.o)",
                "PRECOMPILED_HEADERS": "false",
            }
            if header_folder:
                variables["PRECOMPILED_MODEL_HEADER"] = f"{shared}/stan.hpp.gch"
                variables["CXXFLAGS_PROGRAM"] = f"-include {shared}/stan.hpp -Werror=invalid-pch"
            if threads:
                variables["STAN_THREADS"] = "true"
            if installation.conda:
                variables["TBB_INC"] = "../../include"  # conda's absolute path may hold a space.
            source = folder / "model.stan"
            source.write_text(code, "utf-8")
            worker.call(compile_program, [str(source), variables], installation)
            return (folder / "model").read_bytes()
    except (TaskFailed, OSError) as error:
        lines = str(error).splitlines()
        complaints = [line for line in lines if "error:" in line and "collect2" not in line]
        raise BayesfitError(
            "CmdStan could not compile the model." + quoted(complaints[:LINES_QUOTED] or lines),
            remedy="Use --engine embedded, which needs no compiler, or get a CmdStan that brings its own "
            "with `bayesfit install-cmdstan`.",
        ) from error
