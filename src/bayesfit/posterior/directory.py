"""Puts a run in place whole or not at all, keeps the one that it replaces, and harms no file that it did not write.

A new directory is one rename. In an existing one, the finished files are first renamed to COMMITTED, which
settles the matter; they are then moved into place, and whoever next opens the run finishes a move cut short.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pydantic_core

from bayesfit.errors import BayesfitError, InputError, listing

FORMAT = 2
RECORD = "run.json"
NAMES = (RECORD, "spec.yaml", "data.parquet", "model.stan", "posterior.nc", "summary.csv", "grid.csv")
BINARY = ("data.parquet", "posterior.nc")
COMMITTED, STAGING, LOCK = ".bayesfit-commit", ".bayesfit-staging-", ".bayesfit-lock"
BATCH_RECORD, PREVIOUS = "batch.json", ".previous"
DECIDE_DRAWS = ("format", "bayesfit", "engine", "hashes", "seed", "method")  # keys of the record
HASHED_BYTES = 2**22  # a larger file is known by its size and its two ends
ABANDONED_SECONDS = 7 * 86400  # a week, longer than any fit takes to write


def digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            found = hashlib.sha256(file.read(HASHED_BYTES // 2))
            file.seek(max(file.tell(), size - HASHED_BYTES // 2))
            found.update(file.read())
    except OSError:
        return None
    return f"{size}:{found.hexdigest()}"


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        version, files = record["format"], record["files"] if record["format"] <= FORMAT else {}
        if not (isinstance(version, int) and isinstance(files, dict)):
            raise TypeError
    except (FileNotFoundError, NotADirectoryError):
        cause = f"{folder} is not a run: it has no {RECORD}" if folder.exists() else f"there is no run at {folder}"
        raise InputError(cause, remedy="Give the directory that bayesfit fit wrote, such as runs/heights.") from None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        remedy = "If this was a run, fit it again into another directory."
        raise InputError(f"{path} is damaged, or is not a bayesfit run's", remedy=remedy) from None
    if version > FORMAT:
        cause = f"{folder} is a run of format {version}, and this bayesfit reads formats up to {FORMAT}"
        raise InputError(cause, remedy="Upgrade bayesfit to open it.")
    return record


def write_record(folder: Path, record: dict[str, Any], inherited: dict[str, str] | None = None) -> None:
    """Writes run.json with a list of the folder's files, and of those `inherited` from the run that they join."""
    files = {path.relative_to(folder).as_posix(): digest(path) for path in _files(folder) if path.name != RECORD}
    text = pydantic_core.to_json({**record, "files": (inherited or {}) | files}, indent=1)
    (folder / RECORD).write_bytes(text + b"\n")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def own_files(target: Path) -> dict[str, str]:
    """What the run here says that it wrote. The list is not trusted to name anything but a run's files."""
    files = read_record(target)["files"] if (target / RECORD).exists() else {}
    plots = {f"plots/{path.name}" for path in target.glob("plots/*") if not (target / "plots").is_symlink()}
    return {name: mark for name, mark in files.items() if name in NAMES or name in plots}


def check_target(target: Path) -> None:
    """Refuses, before any work is done, a place where a run could not go without harm."""
    finish_commit(target)
    nearest = next(path for path in (target.absolute(), *target.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write a run to {target}: {nearest.name} is a file", remedy="Name a folder with -o.")
    if not os.access(nearest, os.W_OK):
        raise BayesfitError(f"cannot write a run to {target}: permission denied", remedy="Name another folder with -o.")
    owned = own_files(target)
    theirs = [name for name in NAMES[1:] if os.path.lexists(target / name) and name not in owned]
    if os.path.lexists(target / "plots") and not (target / "plots").is_dir():
        theirs.append("plots")
    if theirs:
        cause = f"{target} holds {listing(theirs)}, which bayesfit did not write and will not overwrite"
        raise InputError(cause, remedy=f"Name a folder of the run's own, as in -o {target / 'run'}.")


def _lock(target: Path) -> contextlib.AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(target / LOCK)


def finish_commit(target: Path) -> None:
    if (target / COMMITTED).is_dir():
        with _lock(target):
            _move_in(target)


def _move_in(target: Path) -> None:
    """Each step can be repeated. The old record goes before any new file comes, and the new one comes last."""
    source = target / COMMITTED
    if (source / RECORD).exists() and not source.is_symlink():
        incoming = read_record(source)["files"]
        for name, mark in own_files(target).items():
            if digest(target / name) == mark and (name not in incoming or (source / name).exists()):
                _remove(target / name)
        (target / RECORD).unlink(missing_ok=True)
        for path in sorted(_files(source), key=lambda path: path.name == RECORD):
            place = target / path.relative_to(source)
            place.parent.mkdir(exist_ok=True)
            if os.path.lexists(place):
                set_aside(place)
            path.rename(place)
    shutil.rmtree(source, ignore_errors=True)


def _remove(path: Path) -> None:
    if os.name == "nt":  # where a deleted file holds on to its name while a run has it open
        path = path.rename(path.with_name(_staging_name()))
    path.unlink(missing_ok=True)


def previous_place(target: Path) -> Path:
    """Where a replaced run is kept. It is outside the run and its batch, so that sharing those does not share it."""
    target = Path(os.path.abspath(target)) if target.name in ("", "..") else target  # noqa: PTH100
    batch = target.parent.parent
    if (batch / BATCH_RECORD).exists():
        return previous_place(batch) / target.relative_to(batch)
    return target.parent / PREVIOUS / target.name if os.access(target.parent, os.W_OK) else target / PREVIOUS


def identity(folder: Path) -> str | None:
    """The id of the run in a folder, if there is one."""
    with contextlib.suppress(InputError):
        return read_record(folder).get("id")
    return None


def _keep_if_different(target: Path, incoming: Path) -> None:
    if not (target / RECORD).exists():
        return
    old, new = read_record(target), read_record(incoming)
    if all(old.get(key) == new.get(key) for key in DECIDE_DRAWS):
        return
    with staged(previous_place(target), keeps_previous=False) as folder:
        for name in (name for name in (*own_files(target), RECORD) if (target / name).is_file()):
            (folder / name).parent.mkdir(exist_ok=True)
            try:
                (folder / name).hardlink_to(target / name)
            except OSError:  # another disk, or one without links
                shutil.copy2(target / name, folder / name)


def set_aside(path: Path) -> None:
    """A file that the user edited or added lives on under another name."""
    names = (path.with_name(f"{path.stem}.yours{count or ''}{path.suffix}") for count in itertools.count())
    path.rename(next(name for name in names if not os.path.lexists(name)))


def _is_abandoned(staging: Path) -> bool:
    machine, _, process = staging.name.removeprefix(STAGING).partition("-")
    if machine == _machine() and os.name == "posix":
        try:
            os.kill(int(process.partition("-")[0]), 0)
        except ProcessLookupError:
            return True
    return time.time() - staging.stat().st_mtime > ABANDONED_SECONDS


def _sweep(home: Path) -> None:
    for stale in home.glob(f"{STAGING}*"):
        with contextlib.suppress(OSError, ValueError):
            if _is_abandoned(stale):
                shutil.rmtree(stale)


_sweep_once = functools.cache(_sweep)  # a batch writes thousands of runs side by side


def _machine() -> str:
    return hashlib.sha256(repr(getattr(os, "uname", tuple)()).encode()).hexdigest()[:8]


def _staging_name() -> str:
    return f"{STAGING}{_machine()}-{os.getpid()}-{os.urandom(4).hex()}"


@contextlib.contextmanager
def staged(target: Path, check: Callable[[], None] | None = None, keeps_previous: bool = True) -> Iterator[Path]:
    """An empty folder to fill, which becomes the run on a clean exit. `check` runs under the lock."""
    home = target if target.is_dir() else target.absolute().parent
    staging = home / _staging_name()
    try:
        home.mkdir(parents=True, exist_ok=True)
        (_sweep if home == target else _sweep_once)(home)
        staging.mkdir()
        yield staging
        if not os.path.lexists(target):
            with contextlib.suppress(OSError):  # another fit may get there first
                staging.rename(target)
        if staging.exists():
            with _lock(target):
                _move_in(target)
                (check or (lambda: check_target(target)))()
                if keeps_previous:
                    _keep_if_different(target, staging)
                staging.rename(target / COMMITTED)
                _move_in(target)
    except OSError as error:
        cause = f"could not write the run to {target}: {os.strerror(error.errno) if error.errno else error}"
        remedy = "Free some space, or choose another folder. Any earlier run is intact."
        if (target / COMMITTED).is_dir():
            remedy = "Close any program that has its files open. The next command on the run puts the new one in place."
        raise BayesfitError(cause, remedy=remedy) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
