"""The commands, and the options that belong to none of them."""

from typing import Annotated

import typer

import torchwhy
from torchwhy.cli.diff import diff
from torchwhy.cli.efficiency import efficiency
from torchwhy.cli.explain import explain
from torchwhy.cli.export import export
from torchwhy.cli.lab import lab
from torchwhy.cli.peak import peak
from torchwhy.cli.report import report
from torchwhy.cli.run import SETTINGS, run
from torchwhy.cli.table import table
from torchwhy.cli.tune import tune
from torchwhy.cli.what import what

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings=SETTINGS, no_args_is_help=True)(run)
app.command()(explain)
app.command()(table)
app.command()(report)
app.command()(diff)
app.command(context_settings=SETTINGS, no_args_is_help=True)(tune)
app.command()(lab)
app.command()(efficiency)
app.command()(export)
app.command()(what)
app.command()(peak)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"torchwhy {torchwhy.__version__}")
        raise typer.Exit


@app.callback()
def _torchwhy(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tells you why your PyTorch program is slow.

    Start with: torchwhy run train.py
    """
