"""The script that calls cmdstanpy. It runs in a process of its own, which `processes.py` starts.

cmdstanpy changes the working folder and the environment of its process, logs to the terminal, and cannot stop the
programs that it starts. Here none of that reaches the user's process. Each line of standard input is a request in
JSON, answered by the line FINISHED. A failure is explained on standard error, and ends the process.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np

FINISHED = "bayesfit: finished"
EXACT_DIGITS = 17  # These keep a double exactly. By default CmdStan rounds what it writes.


def compile_program(source: str, make_variables: dict[str, str]) -> None:
    """Build the binary beside its source."""
    import cmdstanpy

    cmdstanpy.compile_stan_file(source, cpp_options=make_variables)


def run_chains(binary: str, method: str, chains: list[dict[str, Any]], at_once: int) -> None:
    """Call a method of CmdStanModel with each chain's options. Save its draws and metric in its `output_dir`."""
    import cmdstanpy

    run = getattr(cmdstanpy.CmdStanModel(exe_file=binary), method)

    def run_and_save(options: dict[str, Any]) -> None:
        folder = Path(options["output_dir"])
        try:
            fit = run(**options, sig_figs=EXACT_DIGITS, show_console=True)
        except RuntimeError as error:  # cmdstanpy's message leaves out most of Stan's reasons.
            console = "".join(path.read_text(errors="replace") for path in folder.glob("*_stdout.txt"))
            raise RuntimeError(console or error) from error
        draws = {name: values.ravel() for name, values in fit.method_variables().items()} | fit.stan_variables()
        fields = [(name, float, values.shape[1:]) for name, values in draws.items()]
        np.save(folder / "draws.npy", np.rec.fromarrays(list(draws.values()), dtype=fields))
        if method == "sample" and fit.inv_metric is not None:
            np.save(folder / "metric.npy", fit.inv_metric[0])

    pool = ThreadPoolExecutor(at_once)  # Not in a `with`, which would wait for the other chains after a failure.
    for chain in as_completed([pool.submit(run_and_save, options) for options in chains]):
        chain.result()


def main() -> None:
    # cmdstanpy and pandas load these if they can. None is needed, and they would double the time of the import.
    sys.modules.update(xarray=None, polars=None, pyarrow=None)  # type: ignore[call-overload]
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    tasks: dict[str, Any] = {"compile_program": compile_program, "run_chains": run_chains}
    for line in sys.stdin:
        task, arguments, environment = json.loads(line)
        os.environ.clear()
        os.environ.update(environment)
        try:
            tasks[task](*arguments)
        except Exception as error:
            print(error, file=sys.stderr)
            os._exit(1)  # sys.exit would wait for the threads of other chains.
        print(FINISHED)


if __name__ == "__main__":
    main()
