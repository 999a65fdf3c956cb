"""Finds the same line in two versions of a program. An edit moves every line below it, so numbers do not tell."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from os.path import basename

from torchwhy.trace.run import Site


def pair_lines(a: Iterable[Site], b: Iterable[Site]) -> dict[Site, Site]:
    """For each line of A that B still has, edited in place or not, that line of B."""
    files_a, files_b = _by_file(a), _by_file(b)
    pairs: dict[Site, Site] = {}
    texts_b = {name: set(map(_text, lines)) for name, lines in files_b.items() if name not in files_a}
    for name in files_a:
        other = name if name in files_b else _renamed(name, set(map(_text, files_a[name])), texts_b)
        if other is not None:
            texts_b.pop(other, None)
            pairs |= _pair_in_file(files_a[name], files_b[other])
    return pairs


def _renamed(name: str, texts: set[str], others: dict[str, set[str]]) -> str | None:
    likeness = {other: (basename(other) == basename(name), len(texts & own)) for other, own in others.items()}
    return max((other for other in others if any(likeness[other])), key=likeness.__getitem__, default=None)


def _by_file(sites: Iterable[Site]) -> dict[str, list[Site]]:
    files: dict[str, list[Site]] = {}
    for site in sorted(set(sites), key=lambda site: (site.file, site.line, _text(site))):
        files.setdefault(site.file, []).append(site)
    return files


def _text(site: Site) -> str:
    return site.function or site.source.strip() or str(site.line)


def _pair_in_file(a: list[Site], b: list[Site]) -> dict[Site, Site]:
    pairs: dict[Site, Site] = {}
    blocks = SequenceMatcher(None, list(map(_text, a)), list(map(_text, b)), autojunk=False).get_opcodes()
    for tag, first, stop, other_first, other_stop in blocks:
        if tag == "equal":
            pairs |= zip(a[first:stop], b[other_first:other_stop], strict=True)
    taken = set(pairs.values())
    moved = {_text(site): site for site in b if site not in taken}
    pairs |= {site: moved.pop(_text(site)) for site in a if site not in pairs and _text(site) in moved}
    taken = set(pairs.values())
    for _, first, stop, other_first, other_stop in blocks:
        old = [site for site in a[first:stop] if site not in pairs]
        new = [site for site in b[other_first:other_stop] if site not in taken]
        if len(old) == len(new):
            pairs |= {ours: theirs for ours, theirs in zip(old, new, strict=True) if _is_edit(ours, theirs)}
    return pairs


def _is_edit(old: Site, new: Site) -> bool:
    return not old.function and SequenceMatcher(None, old.source, new.source).ratio() >= 0.6
