"""Writes the parts of docs/ that are generated from the source. A test checks that they are current."""

from pathlib import Path

from torchwhy.render.entry_text import entries_markdown
from torchwhy.render.formats import explanation_schema, to_json
from torchwhy.results.lookup import rule_entry
from torchwhy.rules.catalogue import ALL_RULES

DOCS = Path(__file__).parent.parent / "docs"

CATALOGUE = """# Catalogue of findings

`torchwhy what NAME` prints the same text. This page is generated from the rules by `make docs`.

"""


def pages():
    rules = [rule_entry(ALL_RULES[name]) for name in sorted(ALL_RULES)]
    return {
        "explain.schema.json": to_json(explanation_schema()) + "\n",
        "catalogue.md": CATALOGUE + entries_markdown(rules),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
