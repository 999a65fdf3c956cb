"""`explain` and `table` for an input of many ranks."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

import msgspec

from torchwhy.analysis.scope import Scope
from torchwhy.analysis.totals import Totals, sum_over_ranks
from torchwhy.api.workers import map_ranks
from torchwhy.errors import TorchwhyError
from torchwhy.read.rank_readers import RankReaders
from torchwhy.results.explain import Examined, examine
from torchwhy.results.machine import Machine
from torchwhy.results.ranks import RankComparison, reduce_rank, unreadable_notes
from torchwhy.results.table import Query, Table, present, totals_of
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Note
from torchwhy.wording import ranges

_Result = TypeVar("_Result")


def examine_job(job: RankReaders, scope: Scope, machine: Machine, cluster: str | None) -> Examined:
    notes = list(job.notes)
    reduced = [each for _, each in _readable(partial(reduce_rank, scope=scope), job, cluster, notes)]
    comparison = RankComparison(reduced, notes, job.merged)
    typical = examine(job.read(comparison.typical), scope, machine)
    explanation, positions = comparison.complete(typical.explanation)
    spots = [None if position is None else typical.spots[position] for position in positions]
    return msgspec.structs.replace(typical, explanation=explanation, spots=spots, ranks=comparison, job=job)


def tabulate_job(job: RankReaders, scope: Scope, query: Query, cluster: str | None) -> Table:
    notes, ranks = list(job.notes), []

    def each_rank() -> Iterator[Totals]:
        for rank, totals in _readable(partial(totals_of, scope=scope, query=query), job, cluster, notes):
            ranks.append(rank)
            yield totals

    totals = sum_over_ranks(each_rank())
    summed = Note("ranks-summed", f"These are sums over ranks {ranges(ranks)}; --rank shows one alone.")
    return present(totals, query, [*notes, summed])


def _readable(
    function: Callable[[Events], _Result], job: RankReaders, cluster: str | None, notes: list[Note]
) -> Iterator[tuple[int, _Result]]:
    """Adds a note on the ranks that failed. If all did, that is the error."""
    errors = []
    with closing(map_ranks(function, job, cluster)) as results:
        for rank, result in results:
            if isinstance(result, TorchwhyError):
                errors.append((rank, result))
            else:
                yield rank, result
    if len(errors) == len(job.readers):
        raise errors[0][1]
    notes += unreadable_notes(errors)
