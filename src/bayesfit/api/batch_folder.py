"""The folder of a batch: a run for each fit, the combined files, and a record of which files are ours."""

from __future__ import annotations

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from bayesfit.api.outputs import write_output
from bayesfit.api.specs import seed_or_random
from bayesfit.errors import InputError, listing
from bayesfit.posterior.directory import BATCH_RECORD, RECORD, digest, set_aside
from bayesfit.spec.schema import MAX_SEED

RUNS = "runs"
SUMMARY, FITS, FOREST = FILES = ("summary.csv", "fits.csv", "forest.png")
PLAIN = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # names that Windows keeps for itself
LONGEST_NAME = 120  # so that a run's paths stay within the 260 characters of Windows


def run_name(parts: Sequence[str]) -> str:
    """A folder's name in lower-case ASCII. Where that cannot spell the parts, a hash keeps names apart."""
    name = "_".join(parts)
    if all(map(PLAIN.fullmatch, parts)) and len(name) <= LONGEST_NAME and not DEVICE.fullmatch(name):
        return name
    letters = (unicodedata.normalize("NFKD", part).encode("ascii", "ignore").decode().lower() for part in parts)
    name = "_".join(re.sub(r"[^a-z0-9]+", "-", part).strip("-")[:40] for part in letters)
    return f"{name[:LONGEST_NAME]}__{hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:10]}"


class BatchFolder:
    def __init__(self, path: Path) -> None:
        """Refuses a folder that could not be used without harm. Writes nothing."""
        self.path, self.runs = path, path / RUNS
        # For the specs that give none, and kept so that a batch can resume.
        self.seed = seed_or_random(None)
        self.files: dict[str, str | None] = {}
        remedy = f"Name a folder of the batch's own, as in -o {path / 'batch'}."
        if (path / BATCH_RECORD).exists():
            try:
                record = json.loads((path / BATCH_RECORD).read_bytes())
                self.seed, self.files = int(record["seed"]) % MAX_SEED, dict(record["bayesfit_files"])
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
                cause = f"{path / BATCH_RECORD} is damaged, or is not a bayesfit batch's"
                raise InputError(cause, remedy=remedy) from None
        elif (path / RECORD).exists():
            raise InputError(f"{path} holds a single run", remedy=remedy)
        elif theirs := [name for name in (*FILES, RUNS) if os.path.lexists(path / name)]:
            raise InputError(f"{path} holds {listing(theirs)}, which this batch did not write", remedy=remedy)
        elif path.exists() and not path.is_dir():
            raise InputError(f"cannot write a batch to {path}: it is a file", remedy="Name a folder with -o.")

    def record(self) -> None:
        text = json.dumps({"seed": self.seed, "bayesfit_files": self.files}, indent=1)
        write_output(f"{text}\n".encode(), self.path / BATCH_RECORD, BATCH_RECORD)

    def has_results(self) -> bool:
        """Whether an earlier batch left a summary with more than its header."""
        if not (self.path / SUMMARY).is_file():
            return False
        with (self.path / SUMMARY).open("rb") as file:
            return bool(file.readline() and file.readline())

    def clear(self, name: str) -> None:
        """Removes a file that this batch wrote, and sets aside one that the user wrote or edited."""
        mark, path = self.files.pop(name, None), self.path / name
        if mark and digest(path) == mark:
            path.unlink()
        elif os.path.lexists(path):
            set_aside(path)

    def write(self, name: str, content: bytes) -> None:
        self.clear(name)
        self.files[name] = digest(write_output(content, self.path / name, name))
        self.record()
