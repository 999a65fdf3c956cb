"""The `torchwhy` command. Errors become exit codes here and nowhere else."""

import gc
import os
import sys

BAD_INPUT = 2
INTERRUPTED = 130


def _dispatch(arguments: list[str]) -> None:
    words = [word for word in arguments if word != "--json"]
    if len(words) == 2 and arguments[0] == "explain" and not words[1].startswith("-"):
        # The commonest command has nothing to parse, and Typer takes as long to start as 50 MB take to decode.
        from torchwhy.api.reading import explain
        from torchwhy.cli.output import show_explanation

        show_explanation(explain(words[1]), as_json=len(arguments) > 2)
    else:
        from torchwhy.cli.app import app

        app(prog_name="torchwhy")


def main() -> None:
    # Nothing here makes reference cycles, and collecting or freeing at exit would cost a fifth of the time.
    gc.disable()
    from torchwhy.cli.output import tell
    from torchwhy.errors import TorchwhyError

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
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
