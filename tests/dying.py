"""A result that kills the worker which sends it. Workers import this file, so it imports little."""

import os


class DiesWhileSent:
    def __init__(self, folder, times):
        self.folder, self.times = folder, times

    def __reduce__(self):
        self.folder.mkdir(exist_ok=True)
        if (deaths := len(list(self.folder.iterdir()))) < self.times:
            (self.folder / str(deaths)).touch()
            os._exit(1)
        return str, ("sent",)
