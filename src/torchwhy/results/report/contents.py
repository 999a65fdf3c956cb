"""Puts the report together from an examined trace."""

from collections.abc import Sequence

import msgspec

from torchwhy.analysis.views import Selection
from torchwhy.results.explain import Examined
from torchwhy.results.explanation import MemoryCurve
from torchwhy.results.report.aligned import Aligned, aligned
from torchwhy.results.report.evidence import Evidence, evidence_for
from torchwhy.results.report.excerpt import Excerpt, choose_excerpt
from torchwhy.results.report.heat_map import HeatMap, heat_map
from torchwhy.results.report.lanes import Lanes
from torchwhy.results.report.memory_curves import Curve, lane_curve, plotted_curve
from torchwhy.results.report.roofline import Roofline, roofline
from torchwhy.results.report.sheet import Sheet, Slices
from torchwhy.results.report.step_bars import StepBar, step_bars
from torchwhy.results.report.tables import Flame, Rows, tables_and_flames


class Timeline(msgspec.Struct, frozen=True):
    slices: Slices
    excerpt: Excerpt
    memory: Curve | None = None


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    """What the report shows beyond the explanation. An input with no timings has only its memory."""

    memory: MemoryCurve | None
    steps: list[StepBar] = []
    timeline: Timeline | None = None
    evidence: list[Evidence] = []  # of each finding
    tables: list[Rows] = []
    flames: list[Flame] = []
    roofline: Roofline | None = None
    ranks: Aligned | None = None
    heat: HeatMap | None = None


def contents_of(examined: Examined, align: Sequence[int] | None = None) -> Contents:
    """`align` chooses the ranks to show side by side."""
    events, account, scope = examined.events, examined.account, examined.scope
    memory = plotted_curve(examined.heap) if examined.heap else None
    if account is None:
        return Contents(memory=memory)
    selection, excerpt = Selection(events, scope), choose_excerpt(events, account)
    lanes = Lanes(Sheet(), events, account, excerpt)
    lanes.draw(scope.device)
    tables, flames = tables_and_flames(selection)
    findings = zip(examined.explanation.findings, examined.spots, strict=True)
    return Contents(
        memory=memory,
        steps=step_bars(events, account),
        timeline=Timeline(lanes.sheet.finish(), excerpt, lane_curve(events, examined.heap)),
        evidence=[evidence_for(finding, spots, lanes) for finding, spots in findings],
        tables=tables,
        flames=flames,
        ranks=aligned(examined, excerpt, align),
        heat=heat_map(examined.ranks.ranks) if examined.ranks and examined.ranks.ranks else None,
        roofline=roofline(selection, examined.machine.peak(examined.explanation.subject.name)),
    )
