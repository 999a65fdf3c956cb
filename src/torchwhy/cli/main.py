"""The `torchwhy` command. Errors become exit codes here and nowhere else."""

import gc
import os
import sys

BAD_INPUT = 2
INTERRUPTED = 130


def main() -> None:
    # Nothing here makes reference cycles, and collecting or freeing at exit would cost a fifth of the time.
    gc.disable()
    for closed in (name for name in ("stdout", "stderr") if getattr(sys, name) is None):
        setattr(sys, closed, open(os.devnull, "w"))  # noqa: SIM115
    from torchwhy import cores, progress
    from torchwhy.cli.progress_bar import BAR

    cores.may_spawn.set(True)

    if sys.argv[1:2] not in (["run"], ["tune"], ["lab"], ["peak"]):  # these leave the job its terminal and its threads
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's would spin on the cores that decode, and are never used
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            progress.listener.set(BAR)
    status = _status()
    try:
        BAR.clear()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _status() -> int:
    import click

    from torchwhy.cli.app import app
    from torchwhy.cli.output import tell
    from torchwhy.errors import TorchwhyError

    try:
        return int(app(prog_name="torchwhy", standalone_mode=False, windows_expand_args=False) or 0)
    except TorchwhyError as error:
        tell(str(error))
    except click.ClickException as error:
        error.show()
    except (KeyboardInterrupt, click.Abort):
        return INTERRUPTED
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    return BAD_INPUT
