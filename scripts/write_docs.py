"""Writes the parts of docs/ that are generated from the source. A test checks that they are current."""

from pathlib import Path

import click

from torchwhy.cli.app import app
from torchwhy.render.entry_text import entries_markdown
from torchwhy.render.formats import explanation_schema, to_json
from torchwhy.results.lookup import rule_entry
from torchwhy.rules.catalogue import ALL_RULES

DOCS = Path(__file__).parent.parent / "docs"

CATALOGUE = """# Catalogue of findings

`torchwhy what NAME` prints the same text. This page is generated from the rules by `make docs`.

"""


COMMANDS = """# Commands

`torchwhy COMMAND --help` prints the same. This page is generated from the commands by `make docs`.

Results go to standard output, and progress and messages to standard error. The exit status is 0 when done, 1 when a
gate that you asked for failed, 2 for bad input or usage, and 130 after Ctrl-C; `run` passes on the job's own.
`NO_COLOR` turns colour off, `--version` prints the release, and `--install-completion` sets up bash, zsh or fish.
"""


def command_markdown(name, command):
    context = click.Context(command)
    records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
    rows = "".join(f"| `{flags}` | {text} |\n" for flags, text in ((a.replace("|", "\\|"), b) for a, b in records))
    usage = " ".join(["torchwhy", name, *command.collect_usage_pieces(context)])
    table = f"\n| Option | Meaning |\n|---|---|\n{rows}" if rows else ""
    return f"\n## {name}\n\n`{usage}`\n\n{' '.join(filter(None, [command.help, command.epilog]))}\n{table}"


def pages():
    rules = [rule_entry(ALL_RULES[name]) for name in sorted(ALL_RULES)]
    return {
        "explain.schema.json": to_json(explanation_schema()) + "\n",
        "commands.md": COMMANDS + "".join(command_markdown(*entry) for entry in app.commands.items()),
        "catalogue.md": CATALOGUE + entries_markdown(rules),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
