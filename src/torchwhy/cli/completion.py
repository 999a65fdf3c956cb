"""Shell completion: Click's script for the user's shell, shown or put where that shell looks for it."""

import os
from pathlib import Path

import click

from torchwhy.cli import output
from torchwhy.cli.options import together
from torchwhy.errors import TorchwhyError

_HOMES = {
    "bash": "~/.local/share/bash-completion/completions/torchwhy",
    "zsh": "~/.zfunc/_torchwhy",
    "fish": "~/.config/fish/completions/torchwhy.fish",
}
_NEEDS = {
    "bash": " That needs the bash-completion package; without it, source this file in ~/.bashrc.",
    "zsh": " That needs `fpath+=~/.zfunc; autoload -Uz compinit; compinit` in ~/.zshrc.",
    "fish": "",
}


def _complete(context: click.Context, option: click.Parameter, shell: str | None) -> None:
    if shell is None or context.resilient_parsing:
        return
    from click.shell_completion import get_completion_class

    from torchwhy.api.saving import save_text

    shell = shell or Path(os.environ.get("SHELL", "")).name
    if shell not in _HOMES or not (writer := get_completion_class(shell)):
        raise TorchwhyError(f"Name your shell, as in `{option.opts[0]} bash`: {', '.join(_HOMES)}.")
    script = writer(context.command, {}, "torchwhy", "_TORCHWHY_COMPLETE").source()
    if option.name == "show_completion":
        output.show(script)
    else:
        output.show(f"Wrote {save_text(_HOMES[shell], script)}, which new shells will load.{_NEEDS[shell]}")
    context.exit()


completion_options = together(
    *(
        click.option(
            flag, is_flag=False, flag_value="", metavar="[SHELL]", callback=_complete, expose_value=False, help=text
        )
        for flag, text in (
            ("--install-completion", "Set up completion in bash, zsh or fish."),
            ("--show-completion", "Print the script for that."),
        )
    )
)
