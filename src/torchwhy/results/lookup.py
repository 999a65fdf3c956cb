"""The answer of `what`: a rule, a word, an event or a kernel, in plain words."""

from difflib import get_close_matches

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.knowledge.glossary import TERMS, event_meaning
from torchwhy.knowledge.kernels import family_of, parts_of, short_name
from torchwhy.rules.catalogue import RULES
from torchwhy.rules.rule import Rule

MAX_NAME_LENGTH = 4000


class Entry(msgspec.Struct, frozen=True):
    name: str
    summary: str
    details: dict[str, str] = {}


def look_up(name: str) -> Entry:
    name = name.strip()[:MAX_NAME_LENGTH]
    key = name.lower().replace("_", "-")
    if key in RULES:
        return rule_entry(RULES[key])
    if term := next((term for term in TERMS if key.replace("-", " ") in (term, term.removesuffix(" time"))), None):
        related = ", ".join(rule.name for rule in RULES.values() if rule.cause.key == term)
        return Entry(term, TERMS[term], {"Findings": related} if related else {})
    if meaning := event_meaning(name):
        return Entry(name, meaning)
    if family := family_of(name) or family_of(name.replace(" ", "_kernel ", 1)):
        return Entry(short_name(name), family[1], {"From": family[0], **parts_of(name)})
    if parts := parts_of(name):
        return Entry(short_name(name), "Probably a kernel, of a family that torchwhy does not know.", parts)
    close = get_close_matches(key, [*RULES, *TERMS], n=3)
    hint = (
        f"Did you mean {' or '.join(close)}?"
        if close
        else "It may be a label or a kernel of your own; `torchwhy what` lists the findings."
    )
    raise TorchwhyError(f"Nothing is known about {name[:80]!r}. {hint}")


def rule_entry(rule: Rule) -> Entry:
    details = {
        "What was seen": rule.seen,
        "Why it costs": rule.why,
        "How to fix it": rule.fix,
        "When to ignore it": rule.ignore,
    }
    return Entry(rule.name, f"{rule.title}.", details)


def index() -> Entry:
    titles = {name: RULES[name].title for name in sorted(RULES)}
    return Entry("findings", "Give one of these, a word such as overhead, or the name of an event or a kernel.", titles)
