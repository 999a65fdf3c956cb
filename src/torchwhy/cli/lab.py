from pathlib import Path
from typing import Any

import click

from torchwhy.cli import options, output
from torchwhy.cli.run import job_python


def _names(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    from torchwhy.lab.catalogue import LABS

    return [name for name in LABS if name.startswith(typed)]


@click.command(epilog="NAME is matmul-add, linear, mlp, attention, dataloader or llm. With none, they are listed.")
@click.argument("name", required=False, shell_complete=_names)
@options.folder("A new folder to keep the files in.")
@options.as_json
@options.count("--size", "The matrices' side, the layer's width, or the length in tokens.", least=1)
@options.count("--batch", "The batch size.", least=1)
@click.option(
    "--dtype", type=click.Choice(["fp32", "bf16", "fp16"]), help="By default fp32 on a CPU, and 16 bits on a GPU."
)
@click.option("--warmup/--no-warmup", default=None, help="matmul-add: leave out the first calls, or record them.")
@click.option(
    "--compile/--no-compile", default=None, help="Compare with torch.compile. linear and mlp do so by default."
)
@click.option("--sweep", is_flag=True, help="matmul-add: run the sizes from 8 to 4096.")
@click.option("--model", metavar="NAME", help="llm: a transformers model, by name or by folder.")
@options.count("--tokens", "llm: the tokens to generate.", least=4)
@options.count("--workers", "dataloader: the workers of the fixed loop.", least=1)
def lab(name: str | None, folder: Path | None, as_json: bool, sweep: bool, **chosen: Any) -> None:
    """Learn to profile from an experiment on this machine."""
    from torchwhy.lab.catalogue import LABS, find_lab, run_lab
    from torchwhy.lab.lesson import Choices
    from torchwhy.lab.showing import lesson_json, lesson_text

    if name is None:
        output.show("\n".join(f"{name:<12}{lab.question}" for name, lab in LABS.items()))
        output.show("\nStart with: torchwhy lab matmul-add")
        return
    choices = Choices(sweep=sweep or None, **chosen)
    question = find_lab(name, choices).question
    output.tell(question)
    lesson = run_lab(name, choices, folder, job_python(), output.tell)
    output.show(lesson_json(question, lesson) if as_json else lesson_text(question, lesson, output.style()))
