"""The commands without a process of their own, for tests that run many."""

import sys

from typer.testing import CliRunner

from torchwhy.cli.app import app

# While that module is loaded, every read of several ranks in this process would start workers.
sys.modules.pop("torchwhy.cli.main", None)


def invoke(*arguments, charset="utf-8", env=None):
    """Bad input raises TorchwhyError here."""
    return CliRunner(charset=charset).invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
