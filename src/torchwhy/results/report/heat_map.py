"""Each rank's own time in each step. Ranks wait for each other, so their whole steps would all look alike."""

from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.analysis.ranks.summary import RankSummary
from torchwhy.trace.arrays import distinct

MAX_ROWS, MAX_COLUMNS = 64, 48
LEAST_RANGE = 0.25  # of the colour scale, as a share of the longest time, so that noise does not look like a finding


class HeatMap(msgspec.Struct, frozen=True):
    """With too many ranks or steps, a cell stands for a few in a row, and has the most among them."""

    ranks: list[list[int]]
    steps: list[list[int]]
    ms: list[list[float | None]]
    least_ms: float  # the ends of the colour scale
    most_ms: float


def heat_map(ranks: Sequence[RankSummary]) -> HeatMap:
    numbers = distinct(np.concatenate([rank.step_numbers[rank.counted] for rank in ranks]))
    own = np.full((len(ranks), len(numbers)), np.nan)
    for row, rank in enumerate(ranks):
        columns = np.searchsorted(numbers, rank.step_numbers[rank.counted])
        own[row, columns] = (rank.step_ms - rank.communication_ms)[rank.counted]
    rows, steps = (
        np.array_split(np.arange(count), min(count, most))
        for count, most in zip(own.shape, (MAX_ROWS, MAX_COLUMNS), strict=True)
    )
    cells = np.fmax.reduceat(np.fmax.reduceat(own, [part[0] for part in rows]), [part[0] for part in steps], axis=1)
    return HeatMap(
        [[ranks[row].rank for row in part] for part in rows],
        [numbers[part].tolist() for part in steps],
        [[None if np.isnan(ms) else ms for ms in row] for row in cells.tolist()],
        float(min(np.nanmin(cells), (1 - LEAST_RANGE) * np.nanmax(cells))),
        float(np.nanmax(cells)),
    )
