"""The commands without a process of their own, for tests that run many."""

from click.testing import CliRunner

from torchwhy.cli.app import app


def invoke(*arguments, charset="utf-8", env=None):
    """Bad input raises TorchwhyError here."""
    env = {"COLUMNS": "120", **(env or {})}  # not that of the terminal that runs the tests
    return CliRunner(charset=charset).invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
