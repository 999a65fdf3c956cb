"""The `torchwhy` command. Errors become exit codes here and nowhere else."""

import gc
import os
import sys

BAD_INPUT = 2
INTERRUPTED = 130


def _dispatch(arguments: list[str]) -> None:
    # The commonest commands have nothing to parse, and Typer takes as long to start as 50 MB take to decode.
    match [word if word.startswith("-") or position == 0 else "PATH" for position, word in enumerate(arguments)]:
        case ["explain", "PATH"] | ["explain", "PATH", "--json"] | ["explain", "--json", "PATH"]:
            from torchwhy.api.reading import explain
            from torchwhy.cli.output import show_explanation

            path = next(word for word in arguments[1:] if word != "--json")
            show_explanation(explain(path), as_json="--json" in arguments)
        case ["report", "PATH"] | ["report", "PATH", "-o", "PATH"]:
            from pathlib import Path

            from torchwhy.cli.writing import write_report

            write_report(Path(arguments[1]), arguments[3] if arguments[2:] else None)
        case _:
            from torchwhy.cli.app import app

            app(prog_name="torchwhy")


def main() -> None:
    # Nothing here makes reference cycles, and collecting or freeing at exit would cost a fifth of the time.
    gc.disable()
    from torchwhy import progress
    from torchwhy.cli.output import tell
    from torchwhy.cli.progress_bar import BAR
    from torchwhy.errors import TorchwhyError

    # A job that we start has the terminal to itself.
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and sys.argv[1:2] not in (["run"], ["tune"], ["lab"]):
        progress.listener.set(BAR)
    status = 0
    try:
        _dispatch(sys.argv[1:])
    except TorchwhyError as error:
        tell(str(error))
        status = BAD_INPUT
    except KeyboardInterrupt:
        status = INTERRUPTED
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    try:
        BAR.clear()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
