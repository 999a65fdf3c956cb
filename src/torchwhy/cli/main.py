"""The `torchwhy` command. Errors become exit codes here and nowhere else."""

import gc
import os
import sys

BAD_INPUT = 2


def main() -> None:
    # Nothing here makes reference cycles, and collecting or freeing at exit would cost a fifth of the time.
    gc.disable()
    from torchwhy.cli.app import app
    from torchwhy.cli.output import tell
    from torchwhy.errors import TorchwhyError

    status = 0
    try:
        app(prog_name="torchwhy")
    except TorchwhyError as error:
        tell(str(error))
        status = BAD_INPUT
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
