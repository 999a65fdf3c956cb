"""Ranks and their collectives, for the terminal."""

from torchwhy.render.ranks_words import collective_phrase, communication_sentence, group_phrase
from torchwhy.render.style import Style, fit
from torchwhy.results.explanation import Explanation
from torchwhy.wording import duration, ranges

MAX_COLLECTIVES = 3
SMALLEST_SHARE = 0.02  # of the step


def ranks_text(explanation: Explanation, style: Style) -> list[str]:
    ranks = explanation.ranks
    if ranks is None or not ranks.groups:
        return []
    names = [f"rank{'s' * (len(group.ranks) > 1)} {ranges(group.ranks, 4)}" for group in ranks.groups]
    width = min(max(map(len, names)), max(style.width // 3, 12))
    lines = style.wrap(f"{ranks.count:,} ranks. {ranks.summary}")
    for name, group in zip(names, ranks.groups, strict=True):
        lines += style.wrap(group_phrase(group), f"  {fit(name, width)}{duration(group.step_ms):>9}  ")
    return lines


def communication_text(explanation: Explanation, style: Style) -> list[str]:
    communication = explanation.communication
    if communication is None or communication.ms < SMALLEST_SHARE * explanation.step_ms:
        return []
    shown = [each for each in communication.collectives if each.ms >= SMALLEST_SHARE * communication.ms]
    width = max((len(each.kind) for each in shown), default=0)
    lines = style.wrap(communication_sentence(explanation, communication))
    for each in shown[:MAX_COLLECTIVES]:
        lines += style.wrap(collective_phrase(each), f"  {each.kind:<{width}}{duration(each.ms):>9}  ")
    return lines
