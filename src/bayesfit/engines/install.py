"""Installing conda-forge's CmdStan, which brings its own compiler and make."""

from __future__ import annotations

import asyncio
import os
import shutil
from pathlib import Path

import filelock

from bayesfit.engines.cmdstan import CmdStan
from bayesfit.engines.doctor import try_out
from bayesfit.engines.interface import Reporter
from bayesfit.engines.locate import OLDEST, default_prefix, inspect, install_record, refuse_windows
from bayesfit.errors import BayesfitError, InputError


def install_cmdstan(directory: Path | None, reporter: Reporter) -> Path:
    """Install, try and remember CmdStan, and return its home. One already in `directory` is kept."""
    refuse_windows()
    prefix = (directory or default_prefix()).expanduser().resolve()
    home = prefix / "bin/cmdstan"
    try:
        install_record().parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(install_record().with_suffix(".lock")):
            if (home / "makefile").is_file():
                reporter.note(f"CmdStan is already in {home}.")
                try_out(CmdStan(inspect(home)), reporter)
            else:
                _create(prefix, reporter)
            install_record().write_bytes(os.fsencode(prefix))
    except OSError as error:
        raise BayesfitError(
            f"Could not install CmdStan in {prefix}: {error}",
            remedy="Choose a folder that can be written, with 3 GB free.",
        ) from error
    return home


def _create(prefix: Path, reporter: Reporter) -> None:
    if prefix.exists() and (prefix.is_file() or any(prefix.iterdir())):
        raise InputError(f"{prefix} is not an empty folder.", remedy="Name a new or empty folder for CmdStan.")
    # Unpack beside it and rename, so that no interruption leaves half an installation.
    staging = prefix.with_name(f".{prefix.name}.bayesfit-part")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        _download(staging, prefix, reporter)
        # conda writes the prefix into GCC's specs as it stands, and there a space ends a path.
        written = os.fsencode(prefix)
        for specs in staging.glob("lib/gcc/*/*/specs") if b" " in written else []:
            specs.write_bytes(specs.read_bytes().replace(written, written.replace(b" ", b"\\ ")))
        staging.replace(prefix)
        try:
            try_out(CmdStan(inspect(prefix / "bin/cmdstan")), reporter)
        except BaseException as error:
            prefix.replace(staging)  # Or `auto` might choose an engine that cannot run.
            if not isinstance(error, BayesfitError):
                raise
            raise BayesfitError(
                f"CmdStan was downloaded but does not work here, so it was removed.\n{error.cause}",
                remedy="Use --engine embedded, or set CMDSTAN to a CmdStan built from source.",
            ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _download(staging: Path, prefix: Path, reporter: Reporter) -> None:
    try:
        import rattler
    except ImportError:
        raise BayesfitError(
            "Downloading CmdStan needs the library py-rattler, which is not installed.",
            remedy="Install the extra cmdstan, or that library alone: pip install py-rattler",
        ) from None

    async def fetch() -> None:
        reporter.note("Looking up CmdStan on conda-forge.")
        wanted = f"cmdstan >={OLDEST[0]}.{OLDEST[1]}"
        records = await rattler.solve(["conda-forge"], [wanted], virtual_packages=rattler.VirtualPackage.detect())
        megabytes = sum(record.size or 0 for record in records) / 1e6
        reporter.note(f"Installing CmdStan and its compiler in {prefix} ({megabytes:.0f} MB to download).")
        await rattler.install(
            records, staging, alternative_target_prefix=prefix, show_progress=reporter.progress is not None
        )

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors share no other base class.
        raise BayesfitError(
            f"Could not get CmdStan from conda-forge: {str(error).strip()}",
            remedy="Check the network connection and the free disk space, and run the command again. "
            "Meanwhile --engine embedded needs no installation.",
        ) from error
