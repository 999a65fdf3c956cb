"""The commands, and the options that belong to none of them."""

import click

import torchwhy
from torchwhy.cli.completion import completion_options
from torchwhy.cli.diff import diff
from torchwhy.cli.efficiency import efficiency
from torchwhy.cli.explain import explain
from torchwhy.cli.export import export
from torchwhy.cli.lab import lab
from torchwhy.cli.peak import peak
from torchwhy.cli.report import report
from torchwhy.cli.run import run
from torchwhy.cli.table import table
from torchwhy.cli.tune import tune
from torchwhy.cli.what import what


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(torchwhy.__version__, message="torchwhy %(version)s", help="Show the version.")
@completion_options
def app() -> None:
    """Tells you why your PyTorch program is slow.

    Start with: torchwhy run train.py
    """


for command in (run, explain, table, report, diff, tune, lab, efficiency, export, what, peak):
    command.short_help = command.help  # or Click cuts it short
    app.add_command(command)
