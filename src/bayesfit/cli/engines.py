"""doctor and install-cmdstan."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bayesfit.cli.common import note, reporter, show, show_text
from bayesfit.cli.options import Format

commands = typer.Typer()


@commands.command()
def doctor(form: Format = None) -> None:
    """Say which engines work here, and why not."""
    from bayesfit.engines.choose import choose_engine
    from bayesfit.engines.cores import available_cores
    from bayesfit.engines.doctor import examine

    findings = examine(reporter())
    rows = [asdict(finding) | {"works": "yes" if finding.works else "no"} for finding in findings]
    show({key: [row[key] for row in rows] for key in ("engine", "works", "version", "location")}, form)
    for finding in findings:
        if not finding.works:
            note(f"{finding.engine}: {finding.reason} {finding.remedy}")
    default = choose_engine().name
    note(f"Fits use the {default} engine and up to {available_cores()} cores.")
    if not any(finding.works and finding.engine == default for finding in findings):
        raise typer.Exit(1)


@commands.command("install-cmdstan")
def install_cmdstan(
    directory: Annotated[Path | None, typer.Option("--dir", help="Where; by default in your data folder.")] = None,
) -> None:
    """Install conda-forge's CmdStan, with its own compiler."""
    from bayesfit.engines import install

    home = install.install_cmdstan(directory, reporter())
    show_text(str(home))
