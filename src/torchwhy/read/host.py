"""Builds the host table: one kind and role per event, each on its true thread, in nesting order."""

import numpy as np

from torchwhy.read.gather import Gathered, Table, reorder, select
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, find, groups, map_names, match_names
from torchwhy.trace.columns import HostEvents, Spans
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Role
from torchwhy.trace.names import runtime_role

_KINDS = {
    "label": Kind.LABEL,
    "operator": Kind.OPERATOR,
    "old_operator": Kind.OPERATOR,
    "call": Kind.CALL,
    "tool": Kind.TOOL,
}
_OLD_OPERATOR = list(_KINDS).index("old_operator")
# The category of these differs from one release to the next, so their name decides.
_ALWAYS_LABELS = [Role.STEP, Role.INPUT, Role.OPTIMIZER, Role.ZERO_GRAD, Role.COMPILING, Role.COMPILED_REGION]
_WINDOW_SLACK_NS = 100_000_000


def gather_host(gathered: Gathered) -> Table:
    links = dict.fromkeys(["name", "external", "correlation", "sequence"], NONE)
    texts = dict.fromkeys(["dims", "dtypes", "values", "stack", "message"], 0)
    table = gathered.table(list(_KINDS), **links, **texts, forward_thread=0, finished=1)
    table["kind"] = np.array(list(_KINDS.values()), dtype=np.int8)[table["group"]]
    return table


def build_host(table: Table, gathered: Gathered, recorded_until: int | None) -> tuple[HostEvents, Table]:
    """The host events, and the table in the same order."""
    _assign_roles(table, gathered)
    if recorded_until is not None:
        table["finished"] = table["finished"] & (table["end"] <= recorded_until + _WINDOW_SLACK_NS)
    _rehome_calls(table)
    _rehome_tool_events(table)
    reorder(table, nesting.nesting_order(table["track"], table["start"], table["end"], table["kind"]))
    host = HostEvents(
        names=gathered.names,
        texts=gathered.texts,
        thread=table["track"],
        finished=table["finished"].astype(bool),
        **{column: table[column] for column in ("name", "start", "end", "kind", "role")},
        **{column: table[column] for column in ("sequence", "forward_thread", "dims", "dtypes", "values", "message")},
    )
    if (old := table["group"] == _OLD_OPERATOR).any():
        _find_old_labels(host, old)
    _mark_closing_syncs(host, table["file"])
    return host, table


def _assign_roles(table: Table, gathered: Gathered) -> None:
    kind, name = table["kind"], table["name"]
    role, runtime = gathered.framework_roles[name], kind >= Kind.CALL
    role[runtime] = map_names(gathered.names, name[runtime], runtime_role)
    for label in _ALWAYS_LABELS:
        kind[role == label.value] = Kind.LABEL
    kind[role == Role.COMPILED_GRAPH.value] = Kind.OPERATOR
    table["role"] = role


def _rehome_calls(table: Table) -> None:
    """Intel's runtime puts some calls on a thread 0. Their external id names the operator that made them."""
    track, kind = table["track"], table["kind"]
    framework = kind <= Kind.OPERATOR
    has_operators = np.zeros(track.max(initial=0) + 1, dtype=bool)
    has_operators[track[framework]] = True
    strays = np.flatnonzero((kind == Kind.CALL) & ~has_operators[track] & (table["external"] > 0))
    if not len(strays) or not framework.any():
        return
    owners = np.flatnonzero(framework)
    found = find(table["external"][owners], table["external"][strays])
    strays, owner = strays[found != NONE], owners[found[found != NONE]]
    # Some releases write a false id, which seldom also fits in time; where it is false it equals the correlation.
    fits = (table["start"][owner] <= table["start"][strays]) & (table["end"][strays] <= table["end"][owner])
    fits &= table["external"][strays] != table["correlation"][strays]
    track[strays[fits]] = track[owner[fits]]


def _rehome_tool_events(table: Table) -> None:
    """The tracing library names no thread. It stalled the one whose call is the tightest fit around it."""
    tools = np.flatnonzero(table["kind"] == Kind.TOOL)
    if not len(tools):
        return
    near = Intervals.union(table["start"][tools], table["end"][tools] + 1).overlap(table["start"], table["end"]) > 0
    hosts = select(table, near & (table["kind"] != Kind.TOOL) & (table["finished"] == 1))
    start, end = table["start"][tools], table["end"][tools]
    tightest = np.full(len(tools), np.iinfo(np.int64).max)
    for track, rows in groups(hosts["track"]):
        spans = Spans.ordered([], rows, hosts["track"][rows], hosts["start"][rows], hosts["end"][rows])
        around = spans.enclosing(np.full(len(tools), track), start)
        better = (around != NONE) & (spans.end[around] >= end) & (spans.duration[around] < tightest)
        tightest[better] = spans.duration[around[better]]
        table["track"][tools[better]] = track


def _find_old_labels(host: HostEvents, old: Mask) -> None:
    """Before 2022 labels were written as operators. They have no namespace and no node, and hold others."""
    bare = match_names(host.names, host.name, lambda name: "::" not in name)
    holds_operators = nesting.has_child(host.parent, np.asarray(host.kind == Kind.OPERATOR))
    host.kind[old & bare & holds_operators & (host.role == Role.PLAIN) & (host.sequence == NONE)] = Kind.LABEL


def _mark_closing_syncs(host: HostEvents, file: Ints) -> None:
    """The profiler waits for the device when it stops. That wait is not the user's."""
    syncs = np.flatnonzero(host.having(Role.SYNC) & (host.parent == NONE))
    for number, rows in groups(file[syncs]):
        last = syncs[rows[host.start[syncs[rows]].argmax()]]
        later_work = (file == number) & (host.kind <= Kind.OPERATOR) & (host.start > host.start[last])
        if "DeviceSynchronize" in host.names[host.name[last]] and not later_work.any():
            host.role[last] = Role.PROFILER
