"""Writes the parts of docs/ that are generated from the source. A test checks that they are current."""

import re
from pathlib import Path

import typer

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
`NO_COLOR` turns colour off, `--version` prints the release, and `--install-completion` sets up your shell.
"""


def command_markdown(name, command):
    def spelled(parameter):
        if not parameter.opts[0].startswith("-"):
            return parameter.metavar or parameter.name.upper()
        choices = "".join(re.findall(r"[\w-]+(?:\|[\w-]+)+", parameter.get_help_record(typer.Context(command))[0]))
        value = "" if parameter.is_flag else f" {parameter.metavar or choices or 'N'}".replace("|", "\\|")
        return ", ".join([*parameter.opts, *parameter.secondary_opts]) + value

    rows = "".join(f"| `{spelled(each)}` | {each.help or ''} |\n" for each in command.params)
    table = f"\n| Argument | Meaning |\n|---|---|\n{rows}" if rows else ""
    return f"\n## {name}\n\n{command.help}\n{table}"


def pages():
    commands = typer.main.get_command(app).commands
    rules = [rule_entry(ALL_RULES[name]) for name in sorted(ALL_RULES)]
    return {
        "explain.schema.json": to_json(explanation_schema()) + "\n",
        "commands.md": COMMANDS + "".join(command_markdown(*entry) for entry in commands.items()),
        "catalogue.md": CATALOGUE + entries_markdown(rules),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
