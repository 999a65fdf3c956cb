"""The answer of `what`: a rule, a word, an event or a kernel, in plain words."""

from difflib import get_close_matches

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.knowledge.glossary import ANY_OPERATOR, TERMS, event_meaning
from torchwhy.knowledge.kernels import family_of, parts_of, short_name
from torchwhy.rules.catalogue import ALL_RULES, MEMORY_RULES, RULES
from torchwhy.rules.rule import Described

MAX_NAME_LENGTH = 4000
_COLUMN_WORDS = {"cpu", "cuda", "gpu", "time"}  # as in "Self CPU"


class Entry(msgspec.Struct, frozen=True):
    name: str
    summary: str
    details: dict[str, str] = {}


def look_up(name: str) -> Entry:
    name = name.strip()[:MAX_NAME_LENGTH]
    key = name.lower().replace("_", "-")
    if key in ALL_RULES:
        return rule_entry(ALL_RULES[key])
    words = " ".join(word for word in key.replace("-", " ").split() if word not in _COLUMN_WORDS)
    if term := next((term for term in TERMS if words == term.removesuffix(" time")), None):
        related = ", ".join(MEMORY_RULES if term == "memory" else (n for n in RULES if RULES[n].cause.key == term))
        return Entry(term, TERMS[term], {"Findings": related} if related else {})
    if meaning := event_meaning(name):
        return Entry(name, meaning)
    if family := family_of(name) or family_of(name.replace(" ", "_kernel ", 1)):
        return Entry(short_name(name), family[1], {"From": family[0], **parts_of(name)})
    if parts := parts_of(name):
        return Entry(short_name(name), "Probably a kernel, of a family that torchwhy does not know.", parts)
    if (meaning := event_meaning(f"aten::{name}")) and meaning != ANY_OPERATOR:
        return Entry(f"aten::{name}", meaning)
    close = get_close_matches(key, known_words(), n=3)
    hint = (
        f"Did you mean {' or '.join(close)}?"
        if close
        else "It may be a label or a kernel of your own; `torchwhy what` lists the findings."
    )
    raise TorchwhyError(f"Nothing is known about {name[:80]!r}. {hint}")


def known_words() -> list[str]:
    return [*ALL_RULES, *TERMS]


def rule_entry(rule: Described) -> Entry:
    details = {
        "What was seen": rule.seen,
        "Why it costs": rule.why,
        "How to fix it": rule.fix,
        "When to ignore it": rule.ignore,
    }
    return Entry(rule.name, f"{rule.title}.", details)


def index() -> Entry:
    titles = {name: ALL_RULES[name].title for name in sorted(ALL_RULES)}
    return Entry("findings", "Give one of these, a word such as overhead, or the name of an event or a kernel.", titles)
