from torchwhy.errors import TorchwhyError


def tune() -> None:
    """Try the fixes on a script, and measure them."""
    raise TorchwhyError("This command is not built yet.")
