from typing import Annotated, Literal

import typer

import torchwhy
from torchwhy.cli import options, output

View = Literal["operator", "kernel", "shape", "annotation", "module", "function", "line", "phase", "memory"]
Sort = Literal["self_cpu", "cpu_total", "self_device", "device_total", "calls", "median", "max", "name"]
Format = Literal["text", "csv", "json", "collapsed"]


def table(
    path: options.TracePath,
    by: Annotated[View | None, typer.Option(help="What a row stands for; by default an operator.")] = None,
    sort: Annotated[Sort | None, typer.Option(help="By default device time, or CPU time if there is none.")] = None,
    contains: Annotated[
        str | None,
        typer.Option("--filter", metavar="TEXT", help="Only rows whose name holds this, in any case."),
    ] = None,
    tree: Annotated[bool, typer.Option("--tree", help="Show what calls what, from label to kernel.")] = False,
    form: Annotated[Format, typer.Option("--format", help="collapsed: stacks for a flame graph.")] = "text",
    phase: Annotated[Literal["prefill", "decode"] | None, typer.Option(help="Only this part of generation.")] = None,
    limit: options.Limit = None,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
    cluster: options.Cluster = None,
) -> None:
    """List operators, kernels, modules or source lines by their time."""
    tree = tree or form == "collapsed"
    result = torchwhy.table(
        path,
        by=by,
        sort=sort,
        contains=contains,
        tree=tree,
        phase=phase,
        steps=steps,
        rank=rank,
        device=device,
        cluster=cluster,
    )
    from torchwhy.render import formats
    from torchwhy.render.table_text import table_text

    def as_text() -> str:
        return formats.collapsed_stacks(result) if form == "collapsed" else table_text(result, output.style(), limit)

    output.show_table(result, form, limit, as_text)
