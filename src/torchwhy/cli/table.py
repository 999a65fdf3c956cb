from typing import Any

import click

import torchwhy
from torchwhy.cli import options, output

VIEWS = ["operator", "kernel", "shape", "annotation", "module", "function", "line", "phase", "memory"]
SORTS = ["self_cpu", "cpu_total", "self_device", "device_total", "calls", "median", "max", "name"]


@click.command(epilog=options.PATH_HELP)
@options.path
@click.option("--by", type=click.Choice(VIEWS), help="What a row stands for; by default an operator.")
@click.option("--sort", type=click.Choice(SORTS), help="By default device time, or CPU time if there is none.")
@click.option("--filter", "contains", metavar="TEXT", help="Only rows whose name holds this, in any case.")
@click.option("--tree", is_flag=True, help="Show what calls what, from label to kernel.")
@options.form("csv", "json", "collapsed", text="collapsed: stacks for a flame graph.")
@click.option("--phase", type=click.Choice(["prefill", "decode"]), help="Only this part of generation.")
@options.limit
@options.scope
@options.cluster
def table(path: str, tree: bool, form: str, limit: int | None, **wanted: Any) -> None:
    """List operators, kernels, modules or source lines by their time."""
    result = torchwhy.table(path, tree=tree or form == "collapsed", **wanted)
    from torchwhy.render import formats
    from torchwhy.render.table_text import table_text

    def as_text() -> str:
        return formats.collapsed_stacks(result) if form == "collapsed" else table_text(result, output.style(), limit)

    output.show_table(result, form, limit, as_text)
