"""Files that stay readable when a later fit replaces them."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path

import h5py

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _GENERIC_READ, _SHARE_READ_WRITE_DELETE, _OPEN_EXISTING = 0x80000000, 7, 3
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.restype = wintypes.HANDLE

    def _open(path: str, flags: int) -> int:
        """Python's own way would forbid everyone to rename or delete the file."""
        access = wintypes.DWORD(_GENERIC_READ)
        handle = _create_file(os.fspath(path), access, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, flags)
else:
    _open = os.open


class HeldFile(io.FileIO):
    """Open for reading, until the last run that uses it goes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, opener=_open)

    def __del__(self) -> None:
        self.close()


def held_draws(path: Path) -> h5py.File:
    return h5py.File(HeldFile(path) if sys.platform == "win32" else path, "r")
