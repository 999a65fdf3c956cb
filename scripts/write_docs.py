"""Writes the parts of docs/ that are generated from the source. A test checks that they are current."""

from pathlib import Path

from torchwhy.render.formats import explanation_schema, to_json

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    (DOCS / "explain.schema.json").write_text(to_json(explanation_schema()) + "\n")
