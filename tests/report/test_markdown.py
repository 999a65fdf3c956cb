import random

from builder import training_trace
from markdown_it import MarkdownIt

import torchwhy
from torchwhy.render import markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>|\\&#!~$-+=.1a ", "```", "**", "<img src=x>", "&lt;", "@me", "http://x.test", "[a](b)"]


def inlines(text):
    return [token.children for token in PARSER.parse(text) if token.type == "inline"]


def test_foreign_text_stays_text_in_a_line_and_in_a_cell():
    rng = random.Random(0)
    for _ in range(500):
        words = "".join(rng.choices(PIECES, k=rng.randint(1, 8))).strip() or "x"
        for quote in (markdown.text, markdown.code):
            (line,), (_, _, cell, last) = inlines(quote(words)), inlines(markdown.table("ab", [(quote(words), "z")]))
            assert {token.type for token in line + cell} <= {"text", "code_inline"}, words
            assert "".join(token.content for token in line) == words and last[0].content == "z", words


def test_an_explanation_in_markdown(cli, tmp_path):
    path = training_trace().label("[click](http://x.test) | <b>", 600, 1000).write(tmp_path)
    text = cli("explain", path, "--format", "markdown").stdout
    html = PARSER.render(text)
    assert text.strip() == torchwhy.explain(path).to_markdown()
    assert "<h3>Input-bound: the GPU waits for data 60% of the time.</h3>" in html and "<td>input</td>" in html
    assert "<h4>1. The operators are too small for the cost of calling them: saves " in html
    assert "<code>[click](http://x.test) | &lt;b&gt;</code>" in html
