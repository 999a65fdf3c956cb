"""A few ranks side by side, on the clock of the typical one. Their collectives tie the clocks together."""

from collections.abc import Sequence

import msgspec

from torchwhy.analysis.account import account_for
from torchwhy.errors import TorchwhyError
from torchwhy.results.explain import Examined
from torchwhy.results.ranks import RankComparison
from torchwhy.results.report.excerpt import Excerpt, choose_excerpt
from torchwhy.results.report.lanes import Lanes
from torchwhy.results.report.sheet import Sheet, Slices
from torchwhy.wording import ranges

USUAL_RANKS, MAX_RANKS = 8, 16
READ_BUDGET_BYTES = 500 << 20  # unless asked for, no more ranks are read again than fit in this


class Aligned(msgspec.Struct, frozen=True):
    slices: Slices
    excerpt: Excerpt
    ranks: list[int]
    untied: list[int]  # wanted, but sharing no collective with the typical rank
    memory: None = None


def aligned(examined: Examined, excerpt: Excerpt, wanted: Sequence[int] | None) -> Aligned | None:
    comparison, job = examined.ranks, examined.job
    if comparison is None or job is None or not comparison.ranks:
        if wanted:
            raise TorchwhyError("Only the ranks of one job can be aligned: pass their folder, without --rank.")
        return None
    offsets = {each.rank: offset for each, offset in zip(comparison.ranks, comparison.offsets_ns, strict=True)}
    if unknown := sorted(set(wanted or ()) - set(offsets)):
        raise TorchwhyError(f"There is no rank {ranges(unknown)} to align: the input has {ranges(list(offsets))}.")
    if len(chosen := sorted(set(wanted or _telling(comparison, job.largest_bytes)))) > MAX_RANKS:
        raise TorchwhyError(f"At most {MAX_RANKS} ranks can be aligned.")
    zero = offsets[comparison.typical]
    shifts = {rank: at - zero for rank in chosen if zero is not None and (at := offsets[rank]) is not None}
    if not shifts:
        return None

    sheet, extents = Sheet(), []
    for rank, shift in shifts.items():
        events = examined.events if rank == comparison.typical else job.read(rank)
        account, sheet.shift = account_for(events, examined.scope), shift
        own = choose_excerpt(events, account)
        if excerpt.note:
            own = Excerpt(own.start, own.end, excerpt.full_start - shift, excerpt.full_end - shift, excerpt.note)
        Lanes(sheet, events, account, own).draw_as_rank(rank, share=len(shifts))
        extents += [own.start + shift, own.end + shift]
    start, end = min(extents), max(extents)
    first, last = (excerpt.full_start, excerpt.full_end) if excerpt.note else (start, end)
    return Aligned(
        sheet.finish(), Excerpt(start, end, first, last, excerpt.note), list(shifts), sorted({*chosen} - {*shifts})
    )


def _telling(comparison: RankComparison, bytes_each: int) -> list[int]:
    """The straggler, the typical rank, one of each group, and then the others."""
    positions = [*(int(group[0]) for group in comparison.groups), *range(len(comparison.ranks))]
    late = [comparison.ranks[comparison.late.position].rank] if comparison.late else []
    ranks = [*late, comparison.typical, *(comparison.ranks[position].rank for position in positions)]
    return list(dict.fromkeys(ranks))[: max(2, min(USUAL_RANKS, READ_BUDGET_BYTES // max(bytes_each, 1)))]
